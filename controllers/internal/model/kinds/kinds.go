// Package kinds resolves the ways in which users spell a kind.
package kinds

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/agnivade/levenshtein"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Kind is a resolved spelling. Of a kind that is not built in, only Group and
// Plural are known: the rest is for discovery to say.
type Kind struct {
	Group, Version, Name, Plural string
	Short                        []string
	ClusterScoped                bool
}

// Builtin returns the table of built-in kinds.
func Builtin() []Kind { return slices.Clone(builtin) }

// Resource is the kind as RBAC names it.
func (k Kind) Resource() schema.GroupResource {
	return schema.GroupResource{Group: k.Group, Resource: k.Plural}
}

// Spellings returns every way to write a built-in kind, in lower case.
func (k Kind) Spellings() []string {
	names := slices.Compact(append([]string{strings.ToLower(k.Name), k.Plural}, k.Short...))
	if k.Group == "" {
		return names
	}
	var all []string
	for _, name := range names {
		all = append(all, name, name+"."+k.Group, name+"."+k.Version+"."+k.Group)
	}
	return all
}

var bySpelling = sync.OnceValue(func() map[string]Kind {
	index := map[string]Kind{}
	for _, kind := range builtin {
		for _, spelling := range kind.Spellings() {
			index[spelling] = kind
		}
	}
	return index
})

// Parse resolves a built-in kind in any letter case, or takes the spelling as plural.group.
func Parse(spelling string) (Kind, error) {
	lower := strings.ToLower(spelling)
	if kind, ok := bySpelling()[lower]; ok {
		return kind, nil
	}
	if plural, group, _ := strings.Cut(lower, "."); plural != "" && group != "" {
		return Kind{Group: group, Plural: plural}, nil
	}
	return Kind{}, fmt.Errorf("unknown kind %q: did you mean %q? Write a kind that is not built in as plural.group",
		spelling, Nearest(spelling))
}

// Nearest returns the built-in kind, or the one of others, that is spelled most like the given one.
func Nearest(spelling string, others ...string) string {
	best, least := "", -1
	consider := func(candidate, answer string) {
		distance := levenshtein.ComputeDistance(strings.ToLower(spelling), candidate)
		if least < 0 || distance < least {
			best, least = answer, distance
		}
	}
	for _, other := range others {
		plural, _, _ := strings.Cut(other, ".")
		consider(other, other)
		consider(plural, other)
	}
	for _, kind := range builtin {
		for _, candidate := range kind.Spellings() {
			consider(candidate, kind.Name)
		}
	}
	return best
}
