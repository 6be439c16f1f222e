package harness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
)

// A goroutine that waits on a socket stops synctest's clock. So the servers of
// a simulated world have loopback addresses with this port, and are reached in memory.
const memoryPort = ":9"

var (
	memoryServers   sync.Map // *memoryServer by address
	memoryAddresses atomic.Uint32

	errRefused = &net.OpError{Op: "dial", Net: "tcp", Err: os.NewSyscallError("connect", syscall.ECONNREFUSED)}
)

// client-go uses http.DefaultTransport itself. It must not pool connections of
// several bubbles, so its requests go straight to the handler. The Hetzner
// client uses a clone, which keeps only the dialer.
func init() {
	transport := http.DefaultTransport.(*http.Transport)
	dial := transport.DialContext
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		if !strings.HasSuffix(address, memoryPort) {
			return dial(ctx, network, address)
		}
		if server, ok := memoryServers.Load(address); ok {
			return server.(*memoryServer).dial()
		}
		return nil, errRefused
	}
	transport.RegisterProtocol("http", roundTripFunc(func(r *http.Request) (*http.Response, error) {
		if !strings.HasSuffix(r.URL.Host, memoryPort) {
			return nil, http.ErrSkipAltProtocol
		}
		if server, ok := memoryServers.Load(r.URL.Host); ok {
			return handlerTransport(server.(*memoryServer).http.Handler).RoundTrip(r)
		}
		return nil, errRefused
	}))
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// memoryServer is an HTTP server and its own net.Listener.
type memoryServer struct {
	address  string
	http     http.Server
	incoming chan net.Conn
	closed   chan struct{}
}

func serveInMemory(handler http.Handler) *memoryServer {
	n := memoryAddresses.Add(1)
	s := &memoryServer{
		address: fmt.Sprint(net.IPv4(127, byte(n>>16), byte(n>>8), byte(n)), memoryPort),
		http:    http.Server{Handler: handler}, incoming: make(chan net.Conn), closed: make(chan struct{}),
	}
	memoryServers.Store(s.address, s)
	go func() { _ = s.http.Serve(s) }() // it ends with stop
	return s
}

func (s *memoryServer) url() string { return "http://" + s.address }

// stop refuses new requests and closes the connections.
func (s *memoryServer) stop() {
	memoryServers.Delete(s.address)
	_ = s.http.Close() // closing in memory cannot fail
}

func (s *memoryServer) dial() (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case s.incoming <- server:
		return client, nil
	case <-s.closed:
		return nil, errRefused
	}
}

func (s *memoryServer) Accept() (net.Conn, error) {
	select {
	case conn := <-s.incoming:
		return conn, nil
	case <-s.closed:
		return nil, net.ErrClosed
	}
}

// Close is called once, by http.Server.
func (s *memoryServer) Close() error {
	close(s.closed)
	return nil
}

func (s *memoryServer) Addr() net.Addr { return &net.UnixAddr{Net: "memory", Name: s.address} }

// handlerTransport calls a handler with no connection in between, and streams its response.
func handlerTransport(handler http.Handler) http.RoundTripper {
	return roundTripFunc(func(r *http.Request) (*http.Response, error) {
		if err := r.Context().Err(); err != nil {
			return nil, err
		}
		serving, cancel := context.WithCancel(r.Context())
		reader, writer := io.Pipe()
		out := &streamedResponse{PipeWriter: writer, header: http.Header{}, status: make(chan int, 1)}
		context.AfterFunc(serving, func() { writer.CloseWithError(serving.Err()) })
		go func() {
			defer cancel()
			defer out.finish()
			handler.ServeHTTP(out, r.WithContext(serving))
		}()
		select {
		case status, answered := <-out.status:
			if !answered {
				return nil, errConnectionCut
			}
			return &http.Response{StatusCode: status, Header: out.header.Clone(), Body: responseBody{reader, cancel}, ContentLength: -1, Request: r}, nil
		case <-r.Context().Done():
			return nil, r.Context().Err()
		}
	})
}

var errConnectionCut = errors.New("the server closed the connection")

type streamedResponse struct {
	*io.PipeWriter
	header  http.Header
	status  chan int
	started sync.Once
}

func (s *streamedResponse) Header() http.Header { return s.header }

func (s *streamedResponse) WriteHeader(status int) { s.started.Do(func() { s.status <- status }) }

func (s *streamedResponse) Write(data []byte) (int, error) {
	s.WriteHeader(http.StatusOK)
	return s.PipeWriter.Write(data)
}

// finish is deferred. Like http.Server, it cuts the connection on http.ErrAbortHandler.
func (s *streamedResponse) finish() {
	switch failure := recover(); failure {
	case nil:
		s.WriteHeader(http.StatusOK)
		s.CloseWithError(nil)
	case http.ErrAbortHandler:
		close(s.status)
		s.CloseWithError(errConnectionCut)
	default:
		panic(failure)
	}
}

// responseBody ends the handler's context when it is closed.
type responseBody struct {
	*io.PipeReader
	cancel context.CancelFunc
}

func (b responseBody) Close() error {
	b.cancel()
	return b.PipeReader.Close()
}
