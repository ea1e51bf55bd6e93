package cluster

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
)

// PrometheusCommand returns one that runs a real Prometheus on an address, with its files in dir.
// It scrapes each second, by the jobs of the YAML list scrapeConfigs.
func PrometheusCommand(ctx context.Context, dir, address, scrapeConfigs string) (*exec.Cmd, error) {
	program, err := Tool(ctx, "prometheus")
	if err != nil {
		return nil, err
	}
	config := filepath.Join(dir, "prometheus.yaml")
	command := exec.CommandContext(ctx, program, "--config.file="+config, "--storage.tsdb.path="+filepath.Join(dir, "data"),
		"--web.listen-address="+address)
	return command, os.WriteFile(config, []byte("global: {scrape_interval: 1s}\nscrape_configs: "+scrapeConfigs), 0o600)
}
