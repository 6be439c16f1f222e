//go:build compat

// Package compat checks that today's code can replace the released commit: as a
// Go module, and as the daemon of a running cluster. `make test-compat` runs it.
package compat

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	. "github.com/hcloud-lb-sync/hcloud-lb-sync/test/harness"
)

// release is the commit that users run.
const release = "6f914d7"

var update = flag.Bool("update", false, "store the records that the release writes in syncer/record/testdata")

var (
	cluster *Cluster
	// releaseSource is a folder with the files of the release.
	releaseSource string
	// releasedBinary and currentBinary are the daemon before and after the upgrade.
	releasedBinary, currentBinary string
)

func TestMain(m *testing.M) {
	if err := buildRelease(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	Main(withCurrentBinary{m}, &cluster)
}

// withCurrentBinary notes the binary that the harness has built, before a test replaces it.
type withCurrentBinary struct{ *testing.M }

func (m withCurrentBinary) Run() int {
	currentBinary = cluster.Binary
	return m.M.Run()
}

// buildRelease always uses the same folder, because a package's folder is part of its key in Go's build cache.
func buildRelease() error {
	if _, err := run(Root(), "git", "cat-file", "-e", release+"^{commit}"); err != nil {
		return fmt.Errorf("this checkout lacks the released commit %s; use a full clone, or run `git fetch --unshallow`: %w", release, err)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	dir := filepath.Join(cmp.Or(os.Getenv("TOOLS"), filepath.Join(cache, "hcloud-lb-sync")), "release-"+release)
	releaseSource, releasedBinary = filepath.Join(dir, "source"), filepath.Join(dir, "hcloud-lb-sync")
	if _, err := os.Stat(releaseSource); err != nil {
		if err := exportRelease(dir); err != nil {
			return fmt.Errorf("export the release: %w", err)
		}
	}
	_, err = run(releaseSource, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", releasedBinary, ".")
	return err
}

// exportRelease moves the files to releaseSource in one step, so that an interrupted run leaves no partial copy.
func exportRelease(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	partial, err := os.MkdirTemp(dir, "partial")
	if err != nil {
		return err
	}
	defer os.RemoveAll(partial)
	if _, err := run(Root(), "git", "archive", "--prefix=source/", "--output", filepath.Join(partial, "source.tar"), release); err != nil {
		return err
	}
	if _, err := run(partial, "tar", "-xf", "source.tar"); err != nil {
		return err
	}
	return os.Rename(filepath.Join(partial, "source"), releaseSource)
}

// run returns a program's standard output. The error has its standard error in it.
func run(dir, program string, args ...string) (string, error) {
	var stderr bytes.Buffer
	command := exec.Command(program, args...)
	command.Dir, command.Stderr = dir, &stderr
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w\n%s", program, strings.Join(args, " "), err, &stderr)
	}
	return string(output), nil
}

// launching guards Binary, which all worlds of a cluster share.
var launching sync.Mutex

// start starts a binary and waits until it leads.
func start(w *World, binary string) *Daemon {
	w.Helper()
	d := func() *Daemon {
		launching.Lock()
		defer launching.Unlock()
		w.Binary = binary
		return w.Launch()
	}()
	d.Await(`"msg":"leading"`)
	return d
}

// storeFixture keeps a Service's record for the tests of package record, if -update is given.
func storeFixture(w *World, name, service string) {
	w.Helper()
	text := w.Records()[strings.Replace(w.Key(service), "/", ".", 1)]
	if text == "" {
		w.Fatalf("the release wrote no record for %s", service)
	}
	if *update {
		dir := Root("syncer", "record", "testdata", release)
		w.Must(os.MkdirAll(dir, 0o755))
		w.Must(os.WriteFile(filepath.Join(dir, name+".json"), []byte(text+"\n"), 0o644))
	}
}
