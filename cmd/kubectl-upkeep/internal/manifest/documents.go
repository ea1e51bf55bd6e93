package manifest

import (
	"fmt"
	"iter"
	"strings"
	"unicode/utf8"
)

// document is the text of one YAML document, and the number of lines before it.
type document struct {
	text   string
	offset int
}

// lineOf returns the number in the file of the line that holds a byte of the document.
func (d document) lineOf(at int) int { return d.offset + 1 + strings.Count(d.text[:at], "\n") }

// checkEncoding refuses what kubectl cannot read either, or reads with characters replaced.
func (d document) checkEncoding() error {
	at := 0
	for line := range strings.Lines(d.text) {
		if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			return fmt.Errorf("line %d is neither UTF-8, nor UTF-16 with a byte-order mark; save the file as UTF-8", d.lineOf(at))
		}
		at += len(line)
	}
	return nil
}

// split cuts text at YAML's document markers, which are markers even inside a string. It leaves out documents that hold
// nothing but comments.
func split(text string) iter.Seq[document] {
	return func(yield func(document) bool) {
		var start, end, offset, lines int
		filled := false
		for line := range strings.Lines(text) {
			content, opens := cutMarker(line, "---")
			_, closes := cutMarker(line, "...")
			if opens || closes {
				if filled && !yield(document{text[start:end], offset}) {
					return
				}
				start, offset, filled = end+len(line)-len(content), lines, false
			}
			end, lines = end+len(line), lines+1
			content = strings.TrimSpace(content)
			if closes || !filled && isPreamble(content) {
				start, offset = end, lines
			} else {
				filled = true
			}
		}
		if filled {
			yield(document{text[start:end], offset})
		}
	}
}

// isPreamble reports whether a line is empty, a comment or a directive. A carriage return would end it early.
func isPreamble(line string) bool {
	return line == "" || (line[0] == '#' || line[0] == '%') && !strings.Contains(line, "\r")
}

func cutMarker(line, marker string) (rest string, found bool) {
	rest, found = strings.CutPrefix(line, marker)
	if found && (rest == "" || strings.ContainsAny(rest[:1], " \t\r\n")) {
		return rest, true
	}
	return line, false
}
