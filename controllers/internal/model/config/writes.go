package config

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// maxRemovals bounds the keys of a source that are remembered after they have gone.
const maxRemovals = 32

// Write is the last write to one key of a source.
type Write struct {
	Key string
	// Manager is the field manager, or empty if that is not known, as for a key that was removed.
	Manager string
	// At is when the key had its present value at the latest. managedFields have one time for all of a manager's fields.
	At time.Time
	// Seen is when the key was seen to change. It is zero if that was before the watch began.
	Seen time.Time
}

// writesOf reads from managedFields who owns each key.
func writesOf(entries []metav1.ManagedFieldsEntry) []Write {
	writes := map[string]Write{}
	for _, entry := range entries {
		var fields map[string]map[string]json.RawMessage
		if entry.Time == nil || entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) != nil {
			continue
		}
		for _, part := range []string{"f:data", "f:binaryData", "f:stringData"} {
			for field := range fields[part] {
				// Managers that share a key agree on its value, so the earliest wrote it.
				key, isKey := strings.CutPrefix(field, "f:")
				if other, shared := writes[key]; isKey && (!shared || entry.Time.Time.Before(other.At)) {
					writes[key] = Write{Key: key, Manager: entry.Manager, At: entry.Time.Time}
				}
			}
		}
	}
	return slices.SortedFunc(maps.Values(writes), byKey)
}

func byKey(a, b Write) int { return cmp.Compare(a.Key, b.Key) }

// writesBetween knows better than managedFields, since it has seen which keys changed.
func writesBetween(previous, next *Source) (writes []Write) {
	for _, key := range next.Keys {
		write := previous.WriteOf(key.Name)
		if was := previous.Select(key.Name); len(was) == 0 || was[0] != key {
			write = next.WriteOf(key.Name)
			if next.Modified.IsZero() {
				write.At = next.Seen
			}
			write.Seen = next.Seen
		}
		writes = append(writes, write)
	}
	var removed []Write
	for _, key := range previous.Keys {
		removed = append(removed, Write{Key: key.Name, At: next.Seen, Seen: next.Seen})
	}
	removed = slices.DeleteFunc(slices.Concat(removed, previous.Writes), func(w Write) bool { return len(next.Select(w.Key)) > 0 })
	writes = append(writes, removed[:min(len(removed), maxRemovals)]...)
	slices.SortStableFunc(writes, byKey)
	return slices.CompactFunc(writes, func(a, b Write) bool { return a.Key == b.Key })
}

// WriteOf returns the last write to a key. For one that was never edited, that is the creation of the source.
func (s *Source) WriteOf(key string) Write {
	if at, found := slices.BinarySearchFunc(s.Writes, Write{Key: key}, byKey); found {
		return s.Writes[at]
	}
	return Write{Key: key, At: s.Created}
}

// WrittenAt returns when the named key, or with "" any, was last written.
func (s *Source) WrittenAt(key string) time.Time {
	if key != "" {
		return s.WriteOf(key).At
	}
	at := s.Created
	for _, write := range s.Writes {
		if write.At.After(at) {
			at = write.At
		}
	}
	return at
}
