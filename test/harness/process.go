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

// Process is a running program whose output is kept.
type Process struct {
	pid    int // zero for a simulated daemon
	signal func(syscall.Signal)
	exited chan struct{}
	code   int // set before exited is closed

	mu         sync.Mutex
	output     bytes.Buffer
	discarding bool
}

// StartProcess runs a program with exactly the given environment.
func StartProcess(path string, env []string, args ...string) (*Process, error) {
	p, command := &Process{exited: make(chan struct{})}, exec.Command(path, args...)
	command.Env, command.Dir, command.Stdout, command.Stderr = append([]string{}, env...), os.TempDir(), p, p
	command.SysProcAttr = dieWithParent()
	if err := command.Start(); err != nil {
		return nil, err
	}
	p.pid, p.signal = command.Process.Pid, func(signal syscall.Signal) { _ = command.Process.Signal(signal) }
	go func() {
		_ = command.Wait() // the exit code shows a failure
		p.code = command.ProcessState.ExitCode()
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
	if p.discarding {
		return len(data), nil
	}
	return p.output.Write(data)
}

func (p *Process) discardOutput() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.discarding = true
}

// Output returns what the process has written, from an offset on.
func (p *Process) Output(from int) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return string(p.output.Bytes()[from:])
}

// PID returns the process ID.
func (p *Process) PID() int { return p.pid }

// Signal does nothing if the process has ended.
func (p *Process) Signal(signal syscall.Signal) { p.signal(signal) }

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
	return p.code, true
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
