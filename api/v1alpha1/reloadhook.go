package v1alpha1

import "k8s.io/apimachinery/pkg/util/intstr"

// Reload says how a running pod is told that its files have changed. Each pod is called twice, so that must be safe.
// +kubebuilder:validation:XValidation:rule="!(has(self.http) && has(self.exec))",message="set only one of http and exec"
type Reload struct {
	// HTTP is a request to the pod, through the API server's proxy. Any status but 2xx is a failure.
	// +optional
	HTTP *HTTPHook `json:"http,omitempty"`

	// Exec is a command to run in the pod. Any exit code but 0 is a failure.
	// +optional
	Exec *ExecHook `json:"exec,omitempty"`

	// Delay is the time between asking the kubelet for the files and the call.
	// +kubebuilder:default="5s"
	// +optional
	Delay *Duration `json:"delay,omitempty"`
}

// HTTPHook is a request with no body.
type HTTPHook struct {
	// Port is a number, or the name of one of the pod's container ports.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=15
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 1 && self <= 65535 : self.matches('^[a-z0-9]+(-[a-z0-9]+)*$') && self.matches('[a-z]')",message="must be a number from 1 to 65535, without quotes, or the name of a container port"
	Port intstr.IntOrString `json:"port"`

	// Path may end in a query.
	// +kubebuilder:default="/"
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:XValidation:rule="self.matches('^/([A-Za-z0-9._~!$&()*+,;=:@/?-]|%[0-9A-Fa-f]{2})*$')",message="must begin with /, and have spaces and other special characters percent-encoded"
	// +kubebuilder:validation:XValidation:rule="!self.matches('([.]|%2[eE]){2}')",message="must not contain '..'"
	// +optional
	Path string `json:"path,omitempty"`

	// Method is POST, PUT or GET.
	// +kubebuilder:default=POST
	// +kubebuilder:validation:Enum=POST;PUT;GET
	// +optional
	Method string `json:"method,omitempty"`

	// Scheme is HTTP or HTTPS. The API server does not verify a pod's certificate.
	// +kubebuilder:default=HTTP
	// +kubebuilder:validation:Enum=HTTP;HTTPS
	// +optional
	Scheme string `json:"scheme,omitempty"`
}

// ExecHook is a command.
type ExecHook struct {
	// Command is the program and its arguments. No shell reads them.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=1024
	Command []string `json:"command"`

	// Container is where the command runs. The default is the one that kubectl exec picks.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +optional
	Container string `json:"container,omitempty"`
}
