package bounded

import "regexp/syntax"

// RegexpSize is about how many instructions a regular expression compiles to. It is found without compiling, since a few bytes of
// counted repetition can take megabytes. One that does not parse counts for a thousand, so that there cannot be many of those either.
func RegexpSize(expression string) int {
	var size func(*syntax.Regexp) int
	size = func(node *syntax.Regexp) int {
		once := 1 + len(node.Rune)
		for _, child := range node.Sub {
			once += size(child)
		}
		return once * max(1, node.Min, node.Max)
	}
	parsed, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		return 1024
	}
	return size(parsed)
}
