package alert

import (
	"encoding/json"
	"strings"
)

// A sink renders text for one service, so that nothing in it is taken for markup or a mention.
type sink func(text string) (contentType string, body []byte)

var sinks = map[string]sink{"slack": slack, "teams": teams, "gchat": googleChat, "raw": raw}

func raw(text string) (string, []byte) { return "text/plain; charset=utf-8", []byte(text) }

// slack escapes its three control characters, which work even with mrkdwn off.
func slack(text string) (string, []byte) {
	return asJSON(struct {
		Text     string `json:"text"`
		Markdown bool   `json:"mrkdwn"`
	}{Text: strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(text)})
}

// googleChat has no escapes, so the text goes in a code block, with look-alikes for what would end it or mention someone.
func googleChat(text string) (string, []byte) {
	return asJSON(struct {
		Text string `json:"text"`
	}{"```\n" + strings.NewReplacer("`", "'", "<", "‹", ">", "›").Replace(text) + "\n```"})
}

// teams sends an Adaptive Card, which both Workflows and the older connectors take. A TextRun has no Markdown.
func teams(text string) (string, []byte) {
	type element struct {
		Type    string    `json:"type"`
		Text    string    `json:"text,omitempty"`
		Version string    `json:"version,omitempty"`
		Body    []element `json:"body,omitempty"`
		Inlines []element `json:"inlines,omitempty"`
	}
	type attachment struct {
		ContentType string  `json:"contentType"`
		Content     element `json:"content"`
	}
	card := element{Type: "AdaptiveCard", Version: "1.2"}
	for line := range strings.SplitSeq(text, "\n") {
		card.Body = append(card.Body, element{Type: "RichTextBlock", Inlines: []element{{Type: "TextRun", Text: line}}})
	}
	return asJSON(struct {
		Type        string       `json:"type"`
		Attachments []attachment `json:"attachments"`
	}{"message", []attachment{{ContentType: "application/vnd.microsoft.card.adaptive", Content: card}}})
}

func asJSON[T any](payload T) (string, []byte) {
	body, _ := json.Marshal(payload) // Strings always encode.
	return "application/json; charset=utf-8", body
}
