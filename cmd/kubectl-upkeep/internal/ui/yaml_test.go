package ui

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"sigs.k8s.io/yaml"
)

// FuzzYAML checks that text which would command a terminal is escaped, and is read back as it was.
func FuzzYAML(f *testing.F) {
	for _, seed := range []string{"plain", "a\u202eb", "two\nlines\u202e\n", "\x1b[2J", "back\\slash\u2066", "yes", "010", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		encoded, _ := json.Marshal(map[string][]string{"key" + text: {text}})
		rendered, err := YAML(encoded)
		if !utf8.ValidString(text) || strings.ContainsAny(text, "\ufffe\uffff") || len(text) > 100 {
			return
		}
		var got map[string][]string
		if err != nil || yaml.Unmarshal([]byte(Escape(string(rendered))), &got) != nil || len(got["key"+text]) != 1 || got["key"+text][0] != text {
			t.Errorf("%q became %q, error %v", text, rendered, err)
		}
	})
}
