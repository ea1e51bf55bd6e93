package ui

import (
	"strings"
	"testing"
)

func TestShow(t *testing.T) {
	var plain, terminal strings.Builder
	screens := []*Screen{New(&plain), {out: &terminal, colour: true, size: func() (int, int) { return 4, 10 }}}
	for _, screen := range screens {
		for _, text := range []string{"wrapped", "wrapped", "done"} {
			screen.Show(screen.Paint(Red, text) + "\n")
		}
	}
	if got := plain.String(); got != "wrapped\ndone\n" {
		t.Errorf("a pipe got %q", got)
	}
	if got := terminal.String(); got != "\x1b[31mwrapped\x1b[0m\n\x1b[2F\x1b[J\x1b[31mdone\x1b[0m\n" {
		t.Errorf("a terminal got %q", got)
	}
}

func TestOnlyOurOwnEscapeCodesAreWritten(t *testing.T) {
	var out strings.Builder
	screen := &Screen{out: &out, colour: true}
	screen.Printf("%s", Table([][]string{{screen.Paint(Red, "a"), "b"}, {"\x1b[2J", "\u009b\r\u202e"}}))
	if want := "\x1b[31ma\x1b[0m          b\n" + `\u001b[2J  \u009b\u000d\u202e` + "\n"; out.String() != want {
		t.Errorf("got %q", out.String())
	}
}

func TestFit(t *testing.T) {
	blocks := []string{"first is stalled for a reason\n  why\n  how\n", "second\n  why\n", "third\n"}
	for height, want := range map[int]string{
		8: "first is stalled for a …\n  why\n  how\nsecond\n  why\nthird\n",
		6: "first is stalled for a …\n  why\nsecond\nthird\nand 2 more lines of detail\n",
		4: "first is stalled for a …\nsecond\nand 1 more of 3 policies\n",
	} {
		if got := (&Screen{size: func() (int, int) { return 26, height }}).Fit(blocks, "policies"); got != want {
			t.Errorf("%d rows:\n%s", height, got)
		}
	}
}
