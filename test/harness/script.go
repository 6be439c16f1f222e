package harness

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
)

// T is the part of testing.T that the harness needs.
type T interface {
	Helper()
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Failed() bool
	Cleanup(func())
}

// Main is a TestMain that gives the package's tests one cluster.
func Main(m interface{ Run() int }, cluster **Cluster) {
	prepareProcess() // it sets globals, which is a data race once tests run
	started, err := startCluster("")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer started.Stop()
	*cluster = started
	m.Run()
}

// Script is a T for programs. It cleans up when it fails, and on Ctrl-C.
type Script struct {
	failed atomic.Bool

	mu       sync.Mutex
	cleanups []func()
}

// RunScript runs a function and then its cleanups. It ends the program if the function failed.
func RunScript(run func(*Script)) {
	s, done := &Script{}, make(chan struct{})
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, os.Interrupt, syscall.SIGTERM)
	go func() {
		defer close(done)
		run(s)
	}()
	code := 0
	select {
	case <-done:
	case <-interrupted:
		code = 130
	}
	s.cleanUp()
	signal.Stop(interrupted)
	if code != 0 || s.Failed() {
		os.Exit(max(code, 1))
	}
}

func (s *Script) cleanUp() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, cleanup := range slices.Backward(s.cleanups) {
		// Fatalf ends a goroutine, and must not end this one.
		var running sync.WaitGroup
		running.Go(cleanup)
		running.Wait()
	}
}

func (*Script) Helper() {}

func (*Script) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (s *Script) Errorf(format string, args ...any) {
	s.failed.Store(true)
	s.Logf(format, args...)
}

func (s *Script) Fatalf(format string, args ...any) {
	s.Errorf(format, args...)
	runtime.Goexit()
}

func (s *Script) Failed() bool { return s.failed.Load() }

func (s *Script) Cleanup(cleanup func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, cleanup)
}

// Private starts a cluster for one test or script.
func Private(t T, binary string) *Cluster {
	t.Helper()
	cluster, err := startCluster(binary)
	if err != nil {
		t.Fatalf("%v", err)
	}
	t.Cleanup(cluster.Stop)
	return cluster
}
