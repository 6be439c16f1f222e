package harness

import (
	"bytes"
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"
)

// Tool returns the path of a program that the Makefile has fetched.
func Tool(name string) (string, error) {
	home, _ := os.UserHomeDir()
	cache := cmp.Or(os.Getenv("TOOLS"), filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(home, ".cache")), "hcloud-lb-sync"))
	for _, dir := range []string{os.Getenv("KUBEBUILDER_ASSETS"), filepath.Join(cache, "bin")} {
		if path, err := exec.LookPath(filepath.Join(dir, name)); dir != "" && err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is missing: run make control-plane helm; the scheduler and controller manager need micromamba, mamba or conda", name)
}

// Root returns a path in the checkout.
func Root(parts ...string) string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(slices.Concat([]string{filepath.Dir(file), "..", ".."}, parts)...)
}

// Process is a child whose output is kept.
type Process struct {
	command *exec.Cmd
	exited  chan struct{}

	mu     sync.Mutex
	output bytes.Buffer
}

// StartProcess runs a program with exactly the given environment.
func StartProcess(path string, env []string, args ...string) (*Process, error) {
	p := &Process{command: exec.Command(path, args...), exited: make(chan struct{})}
	p.command.Env, p.command.Dir, p.command.Stdout, p.command.Stderr = append([]string{}, env...), os.TempDir(), p, p
	p.command.SysProcAttr = dieWithParent()
	if err := p.command.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.command.Wait() // ExitCode tells
		close(p.exited)
	}()
	return p, nil
}

func startTool(name string, args ...string) (*Process, error) {
	path, err := Tool(name)
	if err != nil {
		return nil, err
	}
	return StartProcess(path, []string{"GOGC=300"}, args...) // the tests run short of CPU, not of memory
}

func (p *Process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(data)
}

// Output returns what the process has written, from an offset on.
func (p *Process) Output(from int) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return string(p.output.Bytes()[from:])
}

// PID returns the process ID.
func (p *Process) PID() int { return p.command.Process.Pid }

// Signal does nothing if the process has ended.
func (p *Process) Signal(signal syscall.Signal) { _ = p.command.Process.Signal(signal) }

// Kill ends the process at once.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// ExitCode waits for the end, and reports false if it does not come in time.
func (p *Process) ExitCode(timeout time.Duration) (int, bool) {
	select {
	case <-p.exited:
	case <-time.After(timeout):
	}
	if p.Running() {
		return 0, false
	}
	return p.command.ProcessState.ExitCode(), true
}

// Running reports whether the process has not ended.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// freePort picks a port below the range that the kernel hands out by itself, so
// that no other connection takes it before the program does.
func freePort() int {
	for {
		port := 20000 + int(time.Now().UnixNano()/1000%12000)
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil && listener.Close() == nil {
			return port
		}
	}
}
