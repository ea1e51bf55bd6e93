package manifest

import (
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits on one command's input. Parsing takes some hundred bytes for each value, however short, so values are
// limited as well as bytes.
const (
	maxBytes      = 32 << 20
	maxAliasBytes = 4 << 20
	// maxObjectBytes is the API server's limit on a request.
	maxObjectBytes = 3 << 20
	// maxDocumentSeparators is more than fit in the 1 MiB of a ConfigMap.
	maxDocumentSeparators = 600_000
	maxSeparators         = 2_000_000
	maxDocuments          = 50_000
)

// limitError is input past a limit.
type limitError string

func (e limitError) Error() string { return string(e) }

func pastLimit(format string, limit int) error { return limitError(fmt.Sprintf(format, limit)) }

// budget is what has been spent of the limits.
type budget struct{ bytes, documents, separators, aliased int }

// text reads a file, and refuses it before any of it is parsed if it is past a limit.
func (b *budget) text(stream io.Reader) (string, error) {
	decoded := transform.NewReader(stream, unicode.BOMOverride(transform.Nop))
	data, err := io.ReadAll(io.LimitReader(decoded, int64(maxBytes-b.bytes)+1))
	b.bytes += len(data)
	if b.bytes > maxBytes {
		return "", pastLimit("the input is larger than the limit of %d MiB", maxBytes>>20)
	}
	text, number := string(data), 0
	for d := range split(text) {
		number++
		if err := b.admit(d); err != nil {
			return "", fmt.Errorf("document %d: %w", number, err)
		}
	}
	return text, err
}

// admit bounds the values in a document without parsing it, by what has to stand between them.
func (b *budget) admit(d document) error {
	count := 0
	for _, separator := range []string{",", ":", "[", "{", "?", "- ", "-\n", "-\r"} {
		count += strings.Count(d.text, separator)
	}
	b.documents, b.separators = b.documents+1, b.separators+count
	switch {
	case b.documents > maxDocuments:
		return pastLimit("the input has more than the limit of %d documents", maxDocuments)
	case count > maxDocumentSeparators:
		return pastLimit("it is too large for an API server: it has more than %d commas, colons, brackets and list items. "+
			"If it is a List, give its items as documents", maxDocumentSeparators)
	case b.separators > maxSeparators:
		return pastLimit("the input has more than the limit of %d commas, colons, brackets and list items", maxSeparators)
	}
	return nil
}

// weigh returns the size that a node expands to, without expanding it, and charges each alias to the budget.
func (b *budget) weigh(node *yaml.Node, anchors map[*yaml.Node]int) (int, error) {
	if node.Kind == yaml.AliasNode {
		// An anchor that is not weighed yet contains this alias.
		weight, finite := anchors[node.Alias]
		b.aliased += weight
		if !finite || b.aliased > maxAliasBytes {
			return 0, pastLimit("its aliases expand to more than the limit of %d MiB", maxAliasBytes>>20)
		}
		return weight, nil
	}
	const overhead = 8
	weight := overhead + len(node.Value)
	for _, child := range node.Content {
		more, err := b.weigh(child, anchors)
		if err != nil {
			return 0, err
		}
		weight += more
	}
	if node.Anchor != "" {
		anchors[node] = weight
	}
	return weight, nil
}
