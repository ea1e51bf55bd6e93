package alert

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const postTimeout = 10 * time.Second

// Endpoint is a webhook. Its URL is a credential, so no error repeats any part of it.
type Endpoint struct {
	url    string
	client *http.Client
}

// NewEndpoint checks a URL and that of a proxy, which may be empty to follow the usual variables.
func NewEndpoint(target, proxy string) (*Endpoint, error) {
	parsed, err := url.Parse(strings.TrimSpace(target))
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, errors.New("the webhook is not an http or https URL")
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: time.Minute, ForceAttemptHTTP2: true}
	proxy = strings.TrimSpace(proxy)
	if proxy != "" {
		via, err := url.Parse(proxy)
		if err != nil || via.Host == "" {
			return nil, errors.New("the proxy is not a URL")
		}
		transport.Proxy = http.ProxyURL(via)
	}
	return &Endpoint{url: parsed.String(), client: &http.Client{
		Transport: transport, Timeout: postTimeout,
		// Slack answers a revoked webhook with a redirect to a page that says 200.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// Post sends one body.
func (e *Endpoint) Post(ctx context.Context, contentType string, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url, bytes.NewReader(body))
	if err != nil {
		return errors.New("the webhook's request cannot be made")
	}
	request.Header.Set("Content-Type", contentType)
	response, err := e.client.Do(request)
	if err != nil {
		return withoutAddress(err)
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, io.LimitReader(response.Body, 1<<16))
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the webhook answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return nil
}

func withoutAddress(err error) error {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return errors.New("the webhook's certificate cannot be verified")
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return errors.New("the webhook's host cannot be resolved")
	}
	if failure, ok := errors.AsType[*url.Error](err); ok && failure.Timeout() {
		return errors.New("the webhook did not answer in time")
	}
	return errors.New("the webhook cannot be reached")
}
