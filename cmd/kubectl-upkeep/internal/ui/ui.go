// Package ui writes for people: with colour and redrawing on a terminal, and plainly anywhere else.
package ui

import (
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/moby/term"
)

// Colour is an ANSI code.
type Colour string

// The colours.
const (
	Plain  Colour = ""
	Bold   Colour = "1"
	Faint  Colour = "2"
	Red    Colour = "31"
	Green  Colour = "32"
	Yellow Colour = "33"
)

// Screen is one output stream.
type Screen struct {
	out  io.Writer
	size func() (width, height int) // nil unless it is a terminal
	// colour is off under NO_COLOR.
	colour bool
	// shown is what Show last showed, and drawn the rows that this took.
	shown string
	drawn int
}

// New finds out what the stream can do.
func New(out io.Writer) *Screen {
	s := &Screen{out: out}
	if fd, isTerminal := term.GetFdInfo(out); isTerminal && os.Getenv("TERM") != "dumb" {
		s.colour = os.Getenv("NO_COLOR") == ""
		s.size = func() (int, int) {
			if size, err := term.GetWinsize(fd); err == nil && size.Width > 0 && size.Height > 1 {
				return int(size.Width), int(size.Height)
			}
			return 80, 24
		}
	}
	return s
}

// Live reports whether Show redraws.
func (s *Screen) Live() bool { return s.size != nil }

// Printf writes text that stays. A closed pipe ends the program by its signal, so there is no error to handle.
func (s *Screen) Printf(format string, args ...any) {
	s.shown, s.drawn = "", 0
	_, _ = io.WriteString(s.out, render(fmt.Sprintf(format, args...)))
}

// introducer stands for the start of one of our own escape codes until text is written. No name or message can hold it.
var introducer = "<" + rand.Text() + ">"

func render(text string) string { return strings.ReplaceAll(Escape(text), introducer, "\x1b[") }

// Escape spells out the characters that would command a terminal, or reorder what it shows.
func Escape(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control) && r != '\n' && r != '\t' {
			fmt.Fprintf(&escaped, `\u%04x`, r)
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}

// Paint colours text, if colour is wanted.
func (s *Screen) Paint(colour Colour, text string) string {
	if !s.colour || colour == Plain || text == "" {
		return text
	}
	return introducer + string(colour) + "m" + text + introducer + "0m"
}

// Show displays progress, in whole lines. On a terminal it replaces what it last showed; elsewhere it adds what is new.
func (s *Screen) Show(text string) {
	if text == s.shown {
		return
	}
	if !s.Live() {
		s.Printf("%s", text)
		s.shown = text
		return
	}
	columns, height := s.size()
	var frame strings.Builder
	if s.drawn > 0 {
		fmt.Fprintf(&frame, "%s%dF%[1]sJ", introducer, s.drawn)
	}
	rows := 0
	for line := range strings.Lines(text) {
		// The cursor cannot go back up past the top of the screen.
		needs := max(1, (width(strings.TrimSuffix(line, "\n"))+columns-1)/columns)
		if rows+needs >= height {
			break
		}
		frame.WriteString(line)
		rows += needs
	}
	s.Printf("%s", frame.String())
	s.shown, s.drawn = text, rows
}

var colours = regexp.MustCompile(introducer + "[0-9]*m")

func width(text string) int {
	return utf8.RuneCountInString(Escape(colours.ReplaceAllString(text, "")))
}

// Fit makes blocks of lines fit the screen, the most important first. The first line of each block is its heading. Lines
// are cut between words, headings come before details, and a last line counts what is left out of the noun's kind.
func (s *Screen) Fit(blocks []string, noun string) string {
	columns, height := s.size()
	room := height - 2 // One row is for the cursor, and one for the count.
	headings := min(len(blocks), max(room, 0))
	room -= headings
	var text strings.Builder
	hidden := 0
	for _, block := range blocks[:headings] {
		lines := strings.Split(strings.TrimSuffix(block, "\n"), "\n")
		details := min(len(lines)-1, room)
		for _, line := range lines[:1+details] {
			text.WriteString(s.clip(line, columns) + "\n")
		}
		room, hidden = room-details, hidden+len(lines)-1-details
	}
	if left := len(blocks) - headings; left > 0 {
		text.WriteString(s.clip(fmt.Sprintf("and %d more of %d %s", left, len(blocks), noun), columns) + "\n")
	} else if hidden > 0 {
		text.WriteString(s.clip(fmt.Sprintf("and %d more lines of detail", hidden), columns) + "\n")
	}
	return text.String()
}

func (s *Screen) clip(line string, columns int) string {
	if width(line) <= columns {
		return line
	}
	const ellipsis = " …"
	clipped, left := "", columns-width(ellipsis)
	for word := range strings.SplitAfterSeq(line, " ") {
		if left -= width(word); left < -1 { // A word's space gives way to that of the ellipsis.
			break
		}
		clipped += word
	}
	clipped = strings.TrimRight(clipped, " ")
	if s.colour {
		clipped += introducer + "0m"
	}
	return clipped + ellipsis
}

// Table aligns rows of cells, which may be coloured, one row to a line.
func Table(rows [][]string) string {
	var widths []int
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], width(cell))
		}
	}
	var table strings.Builder
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			if widths[i] > 0 {
				line.WriteString(strings.ReplaceAll(cell, "\n", " ") + strings.Repeat(" ", widths[i]-width(cell)+2))
			}
		}
		table.WriteString(strings.TrimRight(line.String(), " ") + "\n")
	}
	return table.String()
}
