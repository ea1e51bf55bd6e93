// Package prometheus asks the one server that the administrator has named about rollout.checks.
package prometheus

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	"golang.org/x/time/rate"
	"k8s.io/client-go/transport"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"upkeep.dev/upkeep/api/v1alpha1"
	"upkeep.dev/upkeep/controllers/internal/model/check"
	"upkeep.dev/upkeep/controllers/internal/model/outcome"
)

const (
	// timeout and maxReply bound one request.
	timeout  = 5 * time.Second
	maxReply = 1 << 20
	// The policies of one namespace share a rate, and so do the cluster's. The burst is one first round of eight checks.
	perSecond, burst = 10, 32
	// surveyed is how far back a survey looks for series.
	surveyed = time.Hour
)

// Options name the server. With no URL, no check has an answer.
type Options struct {
	URL, TokenFile, CAFile string
	// NamespaceLabel is the label by which a namespaced policy is confined.
	NamespaceLabel string
}

// Client implements engine.Checker.
type Client struct {
	// api is nil if no server is named.
	api   promv1.API
	label string

	mu       sync.Mutex
	limiters map[string]*rate.Limiter
}

// New makes no request. The token's file is read again as it changes.
func New(options Options) (*Client, error) {
	c := &Client{label: options.NamespaceLabel, limiters: map[string]*rate.Limiter{}}
	if options.URL == "" {
		return c, nil
	}
	if address, err := url.Parse(options.URL); err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil, errors.New("--prometheus-url has to begin with http:// or https:// and a host")
	}
	if !model.LegacyValidation.IsValidLabelName(c.label) {
		return nil, fmt.Errorf("--prometheus-namespace-label: %q is not the name of a label", c.label)
	}
	authenticated, err := transport.New(&transport.Config{
		UserAgent: v1alpha1.FieldManager, BearerTokenFile: options.TokenFile, TLS: transport.TLSConfig{CAFile: options.CAFile},
	})
	if err != nil {
		return nil, fmt.Errorf("--prometheus-token-file or --prometheus-ca-file: %w", err)
	}
	client, err := api.NewClient(api.Config{Address: options.URL, Client: &http.Client{
		Transport:     limitedReplies{authenticated},
		CheckRedirect: func(*http.Request, []*http.Request) error { return errRedirect },
	}})
	c.api = promv1.NewAPI(client)
	return c, err
}

type limitedReplies struct{ next http.RoundTripper }

func (t limitedReplies) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxReply)
	}
	return response, err
}

// Run implements engine.Checker.
func (c *Client) Run(ctx context.Context, namespace string, round *check.Round) check.Report {
	return round.Run(func(query string, about check.Subject) (values []float64, err error) {
		err = c.request(ctx, namespace, func(ctx context.Context) (promv1.Warnings, error) {
			query, err := about.Render(query, check.Scope{Label: c.label, Namespace: namespace})
			if err != nil {
				return nil, err
			}
			answer, warnings, err := c.api.Query(ctx, query, about.At, promv1.WithTimeout(timeout))
			vector, isVector := answer.(model.Vector)
			for _, sample := range vector {
				values = append(values, float64(sample.Value))
			}
			if err == nil && !isVector {
				err = &promv1.Error{Type: promv1.ErrBadResponse, Msg: "the result is no instant vector"}
			}
			return warnings, err
		})
		if err != nil {
			return nil, err
		}
		return values, nil
	})
}

// Survey implements engine.Checker.
func (c *Client) Survey(ctx context.Context, namespace string, checks []v1alpha1.Check) v1alpha1.ChecksStatus {
	missing := check.Metrics(checks)
	// It is made at least for up, since checks that name no metric need a server too.
	selectors := []string{check.Scope{Label: c.label, Namespace: namespace}.Selector("up")}
	for _, metric := range missing {
		selectors = append(selectors, check.Scope{Label: c.label, Namespace: namespace}.Selector(metric))
	}
	err := c.request(ctx, namespace, func(ctx context.Context) (promv1.Warnings, error) {
		found, warnings, err := c.api.LabelValues(ctx, model.MetricNameLabel, selectors, time.Now().Add(-surveyed), time.Time{})
		missing = slices.DeleteFunc(missing, func(metric string) bool { return slices.Contains(found, model.LabelValue(metric)) })
		return warnings, err
	})
	switch {
	case err != nil:
		return v1alpha1.ChecksStatus{Reason: v1alpha1.ReasonNoAnswer, Message: "its checks cannot be answered: " + err.Error()}
	case len(missing) > 0:
		return v1alpha1.ChecksStatus{Reason: v1alpha1.ReasonNoSeries, Message: fmt.Sprintf(
			"Prometheus has no recent series of %.500s that this policy may see, and a query passes if it finds none", outcome.Enumerate(missing))}
	}
	return v1alpha1.ChecksStatus{Reason: v1alpha1.ReasonAnswerable, Message: "Prometheus has series of each metric that its checks name"}
}

// request makes one, within the limits. Its error is fit for status.
func (c *Client) request(ctx context.Context, namespace string, send func(context.Context) (promv1.Warnings, error)) error {
	if c.api == nil {
		return errNoServer
	}
	waiting, stop := context.WithTimeout(ctx, check.Interval)
	defer stop()
	if c.limiter(namespace).Wait(waiting) != nil {
		return errRate
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	warnings, err := send(ctx)
	// Some releases list remarks, such as that a name does not end in _total, among the warnings.
	warnings = slices.DeleteFunc(warnings, func(warning string) bool { return strings.HasPrefix(warning, "PromQL info:") })
	if err == nil && len(warnings) == 0 {
		return nil
	}
	log.FromContext(ctx).Info("Prometheus has not answered a check",
		"error", fmt.Sprintf("%.500v", err), "warnings", fmt.Sprintf("%.500s", strings.Join(warnings, "; ")))
	return explain(err)
}

func (c *Client) limiter(namespace string) *rate.Limiter {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.limiters[namespace] == nil {
		c.limiters[namespace] = rate.NewLimiter(perSecond, burst)
	}
	return c.limiters[namespace]
}
