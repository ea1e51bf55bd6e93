// Package admission holds the generated admission policies, for a manager that installs them itself.
package admission

import _ "embed"

// Policies is YAML.
//
//go:embed policies.yaml
var Policies string
