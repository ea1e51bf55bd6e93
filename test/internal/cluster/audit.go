package cluster

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
)

// machineryGroup marks the cluster's own clients, whose many requests stay out of the audit log.
const machineryGroup = "cluster-machinery"

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- {level: None, userGroups: [` + machineryGroup + `]}
- {level: None, users: ["system:apiserver"]}
- {level: Metadata}
`

// Request is one call that the API server answered.
type Request struct {
	Verb                                   string
	Resource, Subresource, Namespace, Name string
	URI, UserAgent                         string
	Code                                   int
}

// IsWrite reports whether the request asked to change something. A dry run does not.
func (r Request) IsWrite() bool {
	return !slices.Contains([]string{"get", "list", "watch"}, r.Verb) && !strings.Contains(r.URI, "dryRun=")
}

// Requests returns, oldest first, every request so far whose user agent starts with userAgent.
// It needs Options.Audit.
func (c *Cluster) Requests(userAgent string) ([]Request, error) {
	log := &c.audit
	log.Lock()
	defer log.Unlock()
	if err := log.readOn(c.logPath("audit")); err != nil {
		return nil, fmt.Errorf("reading the audit log, which needs Options.Audit: %w", err)
	}
	return slices.DeleteFunc(slices.Clone(log.requests), func(r Request) bool { return !strings.HasPrefix(r.UserAgent, userAgent) }), nil
}

// auditLog is the requests in the first bytes of the log.
type auditLog struct {
	sync.Mutex
	bytes    int64
	requests []Request
}

func (l *auditLog) readOn(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	data, err := io.ReadAll(io.NewSectionReader(file, l.bytes, math.MaxInt64-l.bytes))
	if err != nil {
		return err
	}
	// The last line may be half written.
	for line := range bytes.Lines(data[:bytes.LastIndexByte(data, '\n')+1]) {
		var event struct {
			Stage, Verb, UserAgent, RequestURI string
			ObjectRef                          struct{ Resource, Subresource, Namespace, Name string }
			ResponseStatus                     struct{ Code int }
		}
		if err := json.Unmarshal(line, &event); err != nil {
			return err
		}
		l.bytes += int64(len(line))
		// A watch is logged when it opens and again when it closes.
		if event.Verb == "watch" && event.Stage == "ResponseComplete" {
			continue
		}
		object := event.ObjectRef
		l.requests = append(l.requests, Request{
			Verb: event.Verb, URI: event.RequestURI, UserAgent: event.UserAgent, Code: event.ResponseStatus.Code,
			Resource: object.Resource, Subresource: object.Subresource, Namespace: object.Namespace, Name: object.Name,
		})
	}
	return nil
}
