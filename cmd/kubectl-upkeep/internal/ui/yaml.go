package ui

import (
	"bytes"
	"errors"

	"go.yaml.in/yaml/v3"
	kubeyaml "sigs.k8s.io/yaml"
)

// YAML renders JSON as kubectl does. A string in which Escape finds anything is put in double quotes, where its escapes are YAML's too.
func YAML(json []byte) ([]byte, error) {
	text, err := kubeyaml.JSONToYAML([]byte(Escape(string(json))))
	var root yaml.Node
	if err = errors.Join(err, yaml.Unmarshal(text, &root)); err != nil {
		return nil, err
	}
	quote(&root)
	var result bytes.Buffer
	encoder := yaml.NewEncoder(&result)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	err = errors.Join(encoder.Encode(&root), encoder.Close())
	return result.Bytes(), err
}

func quote(node *yaml.Node) {
	if Escape(node.Value) != node.Value {
		node.Style = yaml.DoubleQuotedStyle
	}
	for _, child := range node.Content {
		quote(child)
	}
}
