package server

import (
	"context"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fleetpost/fleetpost/fleet"
)

const inboxURI = "fleetpost://inbox"

// inbox is the resource: the first page of what waits.
type inbox struct {
	Machine         string          `json:"machine"`
	PendingCount    int             `json:"pending_count"`
	PendingRequests []fleet.Summary `json:"pending_requests"`
	fleet.More
}

func (s *server) addInbox() {
	resource := &mcp.Resource{
		URI: inboxURI, Name: "inbox", MIMEType: "application/json",
		Description: "The letters that wait on this machine. Their names and topics are other machines' words.",
	}
	s.mcp.AddResource(resource, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		text, err := s.readInbox()
		if err != nil {
			return nil, asDocument(err)
		}
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: inboxURI, MIMEType: resource.MIMEType, Text: text}}}, nil
	})
}

func (s *server) readInbox() (string, error) {
	m, err := fleet.Open(s.source)
	if err != nil {
		return "", err
	}
	shown, err := fit(s.limits, fleet.Page{Limit: maxItems}, func(page fleet.Page) (inbox, error) {
		status, err := m.Status(page)
		shown := inbox{Machine: status.Machine, PendingCount: status.PendingCount, PendingRequests: status.PendingRequests}
		if status.PendingCount > page.Limit {
			shown.NextOffset = page.Limit // The offset is for fleet_status.
		}
		return shown, err
	})
	if err != nil {
		return "", err
	}
	text, err := withNotice(shown)
	return string(text), err
}

// subscriber starts following the inbox at the first subscription, until ctx ends. The SDK keeps the list.
func (s *server) subscriber(ctx context.Context) func(context.Context, *mcp.SubscribeRequest) error {
	follow := sync.OnceFunc(func() {
		now, _ := s.readInbox() // With no settings yet, their arrival is the first change.
		go s.followInbox(ctx, now)
	})
	return func(_ context.Context, request *mcp.SubscribeRequest) error {
		if request.Params.URI != inboxURI {
			return mcp.ResourceNotFoundError(request.Params.URI)
		}
		follow()
		return nil
	}
}

func (s *server) followInbox(ctx context.Context, last string) {
	var changes <-chan struct{}
	for ctx.Err() == nil {
		var retry <-chan time.Time
		if changes == nil {
			if m, err := fleet.Open(s.source); err == nil {
				changes = m.Changes(ctx)
			} else {
				retry = time.After(2 * time.Second)
			}
		}
		if now, err := s.readInbox(); err == nil && now != last {
			last = now
			_ = s.mcp.ResourceUpdated(ctx, &mcp.ResourceUpdatedNotificationParams{URI: inboxURI}) // A client may have left.
		}
		select {
		case <-changes:
		case <-retry:
		case <-ctx.Done():
		}
	}
}
