package prometheus

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
)

const seeLog = "; the manager's log has its words"

var (
	errNoServer = errors.New("the manager has no --prometheus-url")
	errRate     = fmt.Errorf("its policies ask for more than %d queries a second", perSecond)
	errRedirect = errors.New("the server replied with a redirect, which is not followed")
)

// explain says why there is no answer, and takes nil for one that came with warnings. It quotes nothing: the server's own words can
// hold the labels of series, and the client's its address.
func explain(err error) error {
	var refusal *promv1.Error
	var tooLarge *http.MaxBytesError
	switch {
	case err == nil:
		return errors.New("the server gave a warning, so its result may be partial" + seeLog)
	case errors.Is(err, errRedirect):
		return errRedirect
	case errors.As(err, &tooLarge):
		return errors.New("the reply is larger than 1 MiB; aggregate the query, as with sum()")
	case errors.Is(err, context.DeadlineExceeded), errors.As(err, &refusal) && refusal.Type == promv1.ErrTimeout:
		return fmt.Errorf("the server took more than %s", timeout)
	case refusal == nil:
		return errors.New("the server cannot be reached, or its reply cannot be read" + seeLog)
	case refusal.Type == promv1.ErrBadData || refusal.Type == promv1.ErrExec:
		return errors.New("the server cannot evaluate the query" + seeLog)
	}
	return errors.New("the server replied with an error" + seeLog)
}
