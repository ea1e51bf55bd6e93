package command

import (
	"bufio"
	"fmt"
	"slices"
	"strings"

	"github.com/moby/term"
)

// consent returns nil if the user takes a risk: by --yes, or on a terminal by an answer. done is what is otherwise not, such as "started".
func (p *plugin) consent(risk, done string, yes bool) error {
	if _, isTerminal := term.GetFdInfo(p.streams.In); !yes && !isTerminal {
		return fmt.Errorf("%s\nNothing was %s. To go ahead all the same, give --yes", risk, done)
	}
	p.warn(risk)
	if yes || p.confirm("Go ahead?") {
		return nil
	}
	return fmt.Errorf("nothing was %s; answer y, or give --yes", done)
}

func (p *plugin) confirm(question string) bool {
	p.errOut.Printf("%s [y/N] ", question)
	answer, err := bufio.NewReader(p.streams.In).ReadString('\n')
	if err != nil {
		p.errOut.Printf("\n")
	}
	return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer)))
}

// unsigned is the risk of writing something that was stored in a Secret, and lacks the manager's signature.
func unsigned(what string) string {
	return "the manager is not known to have stored " + what + ", and whoever can create Secrets here could have"
}
