package drift

import (
	"slices"
	"strings"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/config"
)

// Proof and failure belong to a value of a key. A value is written KEY=ID, where ID is a keyed digest of the source's name,
// the key, and what it holds or that it is absent. It is the same in every namespace.

// maxKeyLength is Kubernetes' limit. The objects of a SecretProviderClass can have longer names.
const maxKeyLength = 253

// Value returns the present value of one key of an input's source.
func (k DigestKey) Value(in Input, key string) string {
	return key + "=" + k.digest("", "value of "+in.String()+"/"+key, in.Source.Select(key), false)
}

// KeyOf returns the key of a value.
func KeyOf(value string) string { return value[:max(0, strings.LastIndex(value, "="))] }

// KeysOf returns the keys of some values.
func KeysOf(values []string) (keys []string) {
	for _, value := range values {
		keys = append(keys, KeyOf(value))
	}
	return keys
}

// Changed returns the new values of the keys that a change has touched. It is nil if it is not known which those are, or if
// they are too many to store. Any key of the input may then have changed.
func (k DigestKey) Changed(c Change) (values []string) {
	keys := []string{c.Key()}
	if c.Whole() && c.before == nil {
		return nil
	} else if c.Whole() {
		was := c.Input
		was.Source = c.before.source
		keys = config.Differing(was.keys(), c.keys())
	}
	if len(keys) > v1alpha1.MaxFailedValues || slices.ContainsFunc(keys, func(key string) bool { return len(key) > maxKeyLength }) {
		return nil
	}
	for _, key := range keys {
		values = append(values, k.Value(c.Input, key))
	}
	return values
}

// Held returns those of some values that an input's source still holds.
func (k DigestKey) Held(in Input, values []string) []string {
	return slices.DeleteFunc(slices.Clone(values), func(value string) bool { return k.Value(in, KeyOf(value)) != value })
}

// Standing returns what canaries and halts know a change by: those of its values that are still held, or with none, every
// value of the input. So that the two forms can be compared, keys that are absent also count as one value, which is named
// for the keys that are left.
func (k DigestKey) Standing(in Input, values []string) []string {
	if !in.Whole() && len(values) == 0 {
		return []string{k.Value(in, in.Key())}
	}
	standing := k.Held(in, values)
	if len(values) == 0 {
		for _, key := range in.keys() {
			standing = append(standing, k.Value(in, key.Name))
		}
	} else if !slices.ContainsFunc(standing, func(value string) bool { return len(in.Source.Select(KeyOf(value))) == 0 }) {
		return standing
	}
	names := []string{"absent from", in.String()}
	for _, key := range in.Source.Select("") {
		names = append(names, key.Name)
	}
	return append(standing, "="+k.mac(12, names...))
}

// Failed returns what a failure stands for in an input's source, and whether the source holds all of it. If it does not, the
// edit may have been the fix.
func (k DigestKey) Failed(in Input, f v1alpha1.FailedChange) (values []string, intact bool) {
	if len(f.Values) > 0 {
		return k.Standing(in, f.Values), len(k.Held(in, f.Values)) == len(f.Values)
	}
	intact = k.ChangeID(in) == f.ID
	if intact || in.Whole() {
		return k.Standing(in, nil), intact
	}
	return nil, false
}
