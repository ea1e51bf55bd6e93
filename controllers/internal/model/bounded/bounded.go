// Package bounded decodes JSON that a user may have written. A few bytes of it could otherwise cost hours, or gigabytes:
// Kubernetes' parser works out every digit of the quantity 1e-999999999, and each {} in a list of containers takes 400 bytes.
package bounded

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
)

// MaxValues is the usual limit on a document's list items and fields. A large pod template has a few thousand.
const MaxValues = 50_000

// ErrLimit is input past a limit.
var ErrLimit = errors.New("it is past a limit")

// costly matches what would be slow to parse or compare as a quantity. It is harmless elsewhere, as a commit hash such as 12e4567 is.
var costly = regexp.MustCompile(`^[-+]?([\d.]*[eE][-+]?\d{3,}$|[\d.]{33})`)

// Unmarshal is json.Unmarshal for a document of at most MaxValues values. Past a limit, it leaves the target alone.
func Unmarshal[T any](text []byte, target *T) error { return UnmarshalAtMost(MaxValues, text, target) }

// Convert is Unmarshal from a value that has been decoded already, such as part of an unstructured object.
func Convert[From, To any](from From, target *To) error {
	text, err := json.Marshal(from)
	return cmp.Or(err, Unmarshal(text, target))
}

// UnmarshalAtMost is Unmarshal with another limit.
func UnmarshalAtMost[T any](maxValues int, text []byte, target *T) error {
	return decode(maxValues, text, target, new(T))
}

// UnmarshalObject is UnmarshalAtMost for a target whose type is known only at run time. empty returns a pointer to a new one.
func UnmarshalObject[T any](maxValues int, text []byte, empty func() T) (T, error) {
	target := empty()
	return target, decode(maxValues, text, target, empty())
}

func decode[Pointer any](maxValues int, text []byte, target, scratch Pointer) error {
	values, defused := scan(text)
	if values > maxValues {
		return fmt.Errorf("%w of %d list items and fields", ErrLimit, maxValues)
	}
	// Only the target's type knows where the quantities are. So it first gets a copy in which none of the costly values is one.
	if defused != nil {
		err := json.Unmarshal(defused, scratch)
		if _, wrongType := errors.AsType[*json.UnmarshalTypeError](err); err != nil && !wrongType {
			return fmt.Errorf("%w: a quantity may have 32 digits, and an exponent of two", ErrLimit)
		}
	}
	return json.Unmarshal(text, target)
}

// scan counts a document's values, by the commas between them. If any is costly, it returns a copy with plain text in their places.
func scan(text []byte) (values int, defused []byte) {
	copied := 0
	for at := 0; at < len(text); {
		end := tokenEnd(text, at)
		if text[at] == ',' {
			values++
		} else if end-at > 3 && costly.Match(bytes.TrimSpace(bytes.Trim(text[at:end], `"`))) {
			defused, copied = append(append(defused, text[copied:at]...), `"text"`...), end
		}
		at = end
	}
	if defused != nil {
		defused = append(defused, text[copied:]...)
	}
	return values + 1, defused
}

// tokenEnd returns where the string, bare word or single separator that begins at some byte ends.
func tokenEnd(text []byte, at int) int {
	if text[at] != '"' {
		if length := bytes.IndexAny(text[at:], "\",:[]{} \t\r\n"); length >= 0 {
			return at + max(length, 1)
		}
		return len(text)
	}
	for at++; at < len(text) && text[at] != '"'; at++ {
		if text[at] == '\\' {
			at++
		}
	}
	return min(at+1, len(text))
}
