package bounded_test

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"upkeep.dev/upkeep/controllers/internal/model/bounded"
)

func sized(quantity string) string {
	return `{"volumes":[{"emptyDir":{"sizeLimit":` + quantity + `}}]}`
}

// pastLimit has, for some pod specs, whether each is refused.
var pastLimit = map[string]bool{
	sized(`"1Gi"`): false, sized(`"12e6"`): false, sized(`"1e-99"`): false, sized(`1e99`): false,
	sized(`"1e-999999999"`): true, sized(`1E+999999999`): true, sized(`" -.1e-999999999 "`): true,
	sized("\"\u00a01e-999999999\""): true, sized(`"0.` + strings.Repeat("0", 100) + `1"`): true,
	`{"VOLUMES":[{"emptyDir":{"sizelimit":"1e-999999999","sizeLimit":"1"}}]}`:             true,
	`{"hostname":"\\\"","overhead":{"cpu":"1e-999999999"}}`:                               true,
	`{"priority":"wrong","containers":[{"resources":{"limits":{"cpu":"1e-999999999"}}}]}`: true,
	`{"nodeSelector":{"12e4567":"12e4567"},"volumes":[{"emptyDir":{"sizeLimit":"1Gi"}}]}`: false,
	`{"hostname":"` + strings.Repeat(",", bounded.MaxValues) + `"}`:                       false,
	`{"containers":[` + strings.Repeat("{},", bounded.MaxValues) + `{}]}`:                 true,
}

func TestLimits(t *testing.T) {
	for text, refused := range pastLimit {
		var spec corev1.PodSpec
		err := bounded.Unmarshal([]byte(text), &spec)
		if errors.Is(err, bounded.ErrLimit) != refused || !refused && err != nil || refused != reflect.ValueOf(spec).IsZero() {
			t.Errorf("%.100s: error %v", text, err)
		}
	}
}

// FuzzUnmarshal checks that whatever is not refused is decoded as encoding/json does it. A quantity that got through would hang.
func FuzzUnmarshal(f *testing.F) {
	for text := range pastLimit {
		if len(text) < 1000 {
			f.Add([]byte(text))
		}
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var got, want corev1.PodSpec
		err := bounded.Unmarshal(text, &got)
		if errors.Is(err, bounded.ErrLimit) {
			return
		}
		if wantErr := json.Unmarshal(text, &want); (err == nil) != (wantErr == nil) || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v; want %+v, %v", got, err, want, wantErr)
		}
	})
}
