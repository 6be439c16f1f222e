package hetzner

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"golang.org/x/sync/semaphore"
)

// Options say how to reach Hetzner and how much to spend.
type Options struct {
	Endpoint string
	// Token wins over TokenFile.
	Token, TokenFile string
	RequestsPerHour  int
	// Reserve is the share of the project's quota below which Usage is Low.
	Reserve  float64
	ReadOnly bool
	// Permit is asked just before each request, and stops it with an error.
	Permit  func() error
	Version string
}

// Connection outlives tokens: it holds the budget, the changes in flight and
// the current Project.
type Connection struct {
	options   Options
	transport *transport
	workers   background
	inventory inventory
	poller    poller
	labeller  labeller
	project   atomic.Pointer[Project]

	mu    sync.Mutex // held while the token is read and replaced
	token string
}

// background runs the goroutines that outlive the call which starts them.
type background struct {
	ctx    context.Context
	cancel context.CancelFunc
	sync.WaitGroup
}

// Connect sends no request. It fails only if the token file holds no token.
func Connect(options Options) (*Connection, error) {
	pool := http.DefaultTransport.(*http.Transport).Clone()
	pool.MaxIdleConnsPerHost = 32
	return connect(options, pool)
}

func connect(options Options, next http.RoundTripper) (*Connection, error) {
	token, err := options.readToken()
	if err != nil {
		return nil, err
	}
	c := &Connection{options: options, transport: &transport{
		budget:   newBudget(options.RequestsPerHour, options.Reserve),
		counts:   noRequests(),
		readOnly: options.ReadOnly, permit: options.Permit, next: next,
	}}
	c.poller = poller{
		connection: c,
		watches:    map[int64]*watch{},
		durations:  actionDurations{},
		added:      make(chan struct{}, 1),
	}
	c.labeller = labeller{connection: c, requests: map[int64][]labelRequest{}, requestedAt: map[int64]time.Time{}}
	c.workers.ctx, c.workers.cancel = context.WithCancel(context.Background())
	c.open(token)
	return c, nil
}

func (o Options) readToken() (string, error) {
	if o.Token != "" {
		return o.Token, nil
	}
	content, err := os.ReadFile(o.TokenFile)
	if err != nil {
		return "", fmt.Errorf("HCLOUD_TOKEN_FILE: %w; mount the Secret that holds the token there", err)
	}
	fields := strings.Fields(string(content))
	if len(fields) != 1 {
		return "", fmt.Errorf("HCLOUD_TOKEN_FILE: %s is empty or holds more than a token; put the token alone into it",
			o.TokenFile)
	}
	return fields[0], nil
}

// Project returns the project of the current token. A new token may be for another
// project, so it starts with nothing known. Changes in flight show again as soon
// as a read proves that the project is the same. While the file is unreadable,
// as it can be in the middle of an update, the last token stays.
func (c *Connection) Project() *Project {
	c.mu.Lock()
	defer c.mu.Unlock()
	if token, err := c.options.readToken(); err == nil && token != c.token {
		c.open(token)
	}
	return c.current()
}

// current is Project without a look at the token file.
func (c *Connection) current() *Project { return c.project.Load() }

func (c *Connection) open(token string) {
	api := hcloud.NewClient(hcloud.WithEndpoint(c.options.Endpoint), hcloud.WithToken(token),
		hcloud.WithApplication("hcloud-lb-sync", c.options.Version),
		hcloud.WithRetryOpts(hcloud.RetryOpts{MaxRetries: 0}),
		hcloud.WithHTTPClient(&http.Client{Transport: c.transport}))
	digest := sha256.Sum256([]byte(token))
	c.token = token
	project := &Project{
		connection: c, inventory: &c.inventory, api: api, token: hex.EncodeToString(digest[:6]),
		readingBalancers: semaphore.NewWeighted(1), readBalancers: balancerReader(api),
		servers: serverListing(api), networks: networkListing(api),
		certificates: certificateListing(api),
		types:        typeListing(api), locations: locationListing(api),
	}
	// In one step, so that no caller sees the old Project as current with its balancers hidden.
	c.inventory.rotate(project.token, func() { c.project.Store(project) })
}

// Close stops watching actions and labelling servers, and waits until both have stopped.
func (c *Connection) Close() {
	c.workers.cancel()
	c.workers.Wait()
}
