package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// SystemNamespace is the namespace that NewManager gives the manager as its own.
const SystemNamespace = "upkeep-system"

// Process is a program that runs beside the cluster and can be stopped and started again.
type Process struct {
	// Args and Env (added to ours) are read at each Start.
	Args, Env []string

	cluster          *Cluster
	program, logPath string
	command          *exec.Cmd
	exited           chan struct{}
	exitErr          error
}

// NewProcess prepares a program without starting it. It ends with the cluster at the latest.
func (c *Cluster) NewProcess(program string, args ...string) *Process {
	name := fmt.Sprintf("%s-%d", filepath.Base(program), len(c.cleanups))
	p := &Process{Args: args, cluster: c, program: program, logPath: c.logPath(name)}
	c.onStop(func() error { p.Kill(); return nil })
	return p
}

// NewManager prepares Upkeep's manager, with no ports open, and creates its namespace. Of a flag that is given twice
// the last counts, so args can override the defaults.
func (c *Cluster) NewManager(ctx context.Context, args ...string) (*Process, error) {
	program, err := c.Binary(ctx, "manager", "UPKEEP_MANAGER")
	if err != nil {
		return nil, err
	}
	if err := c.createSystemNamespace(ctx); err != nil {
		return nil, err
	}
	return c.NewProcess(program, append([]string{
		"--kubeconfig=" + c.Kubeconfig, "--system-namespace=" + SystemNamespace,
		"--metrics-bind-address=0", "--health-probe-bind-address=0",
	}, args...)...), nil
}

// Start starts the program and does not wait for it to be ready.
func (p *Process) Start() error {
	if p.Running() {
		return fmt.Errorf("%s is already running", p.program)
	}
	script, err := p.cluster.tether(p.program)
	if err != nil {
		return err
	}
	output, err := os.OpenFile(p.logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer output.Close()

	command := exec.Command("sh", append([]string{script}, p.Args...)...) //nolint:noctx // It ends by Stop or Kill.
	command.Env = append(os.Environ(), p.Env...)
	command.Stdout, command.Stderr = output, output
	// A Ctrl-C reaches only us, so that things stop in order.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := command.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	p.command, p.exited = command, exited
	go func() {
		p.exitErr = command.Wait()
		close(exited)
	}()
	return nil
}

// Running reports whether the program was started and has not ended.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return p.command != nil
	}
}

// PID is the process ID of the latest Start.
func (p *Process) PID() int { return p.command.Process.Pid }

// Stop sends SIGTERM and waits. It is an error if the program then exits with a failure, or does not exit.
func (p *Process) Stop() error {
	if !p.Running() {
		return nil
	}
	_ = p.command.Process.Signal(syscall.SIGTERM)
	select {
	case <-p.exited:
	case <-time.After(stopTimeout):
		p.Kill()
		return fmt.Errorf("%s ignored SIGTERM for %s", p.program, stopTimeout)
	}
	// A program that has only just started has no signal handler yet, and dies of the signal.
	if exit, ok := errors.AsType[*exec.ExitError](p.exitErr); ok && exit.Exited() {
		return fmt.Errorf("%s: %w; its log ends:\n%s", p.program, exit, tail(p.logPath))
	}
	return nil
}

// Kill sends SIGKILL and waits.
func (p *Process) Kill() {
	if p.Running() {
		_ = p.command.Process.Kill()
		<-p.exited
	}
}

// Log is all that the program has printed, over every Start.
func (p *Process) Log() string {
	output, _ := os.ReadFile(p.logPath)
	return string(output)
}

// tetherScript becomes the program, after leaving behind a watcher that ends it if its parent goes. Deferred calls
// cannot do that for a test that times out or is killed.
const tetherScript = `#!/bin/sh
while kill -0 $$; do
  kill -0 $PPID || { kill -9 $$; sleep 2; rm -rf %s; }
  sleep 1
done </dev/null >/dev/null 2>&1 &
exec %s "$@"
`

// tether returns a script that runs program for no longer than this process lives.
func (c *Cluster) tether(program string) (string, error) {
	script, err := os.CreateTemp(c.Dir, filepath.Base(program)+"-*.sh")
	if err != nil {
		return "", err
	}
	_, err = fmt.Fprintf(script, tetherScript, shellQuote(c.Dir), shellQuote(program))
	return script.Name(), errors.Join(err, script.Chmod(0o700), script.Close())
}

func (c *Cluster) tetherTool(ctx context.Context, name string) (string, error) {
	program, err := Tool(ctx, name)
	if err != nil {
		return "", err
	}
	return c.tether(program)
}

func shellQuote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

func tail(path string) string {
	output, _ := os.ReadFile(path)
	return string(output[max(0, len(output)-4096):])
}

func (c *Cluster) createSystemNamespace(ctx context.Context) error {
	namespace := "{apiVersion: v1, kind: Namespace, metadata: {name: " + SystemNamespace + "}}"
	_, err := c.Kubectl(ctx, "---\n"+namespace, "apply", "--server-side", "--validate=false", "-f-")
	return err
}
