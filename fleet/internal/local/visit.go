package local

import (
	"context"
	"sync"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/mailbox"
)

// How long a silent remote is waited for.
const (
	CycleTimeout = 14 * time.Second
	BriefTimeout = 6 * time.Second
)

// LazyVisit connects to the shared folder when it is first called, and gives the same result after that.
type LazyVisit func() (*mailbox.Visit, error)

// BriefVisit is the one short try at the remote that an operation between cycles makes.
func (m *Machine) BriefVisit(ctx context.Context) LazyVisit { return m.LazyVisit(ctx, BriefTimeout) }

// LazyVisit puts off [Machine.Visit] until it is needed.
func (m *Machine) LazyVisit(ctx context.Context, timeout time.Duration) LazyVisit {
	return sync.OnceValues(func() (*mailbox.Visit, error) { return m.Visit(ctx, timeout) })
}

// Visited is a [LazyVisit] that has been made already.
func Visited(visit *mailbox.Visit) LazyVisit {
	return func() (*mailbox.Visit, error) { return visit, nil }
}

// Visit makes sure that the shared folder is there and is ours, at the cost of one listing.
func (m *Machine) Visit(ctx context.Context, timeout time.Duration) (*mailbox.Visit, error) {
	last, err := m.LastCycle()
	if err != nil {
		return nil, err
	}
	if last.Failure != nil && last.Failure.Code == fault.NameTaken {
		return nil, &last.Failure.Error
	}
	folder, err := m.Remote.Visit(ctx, timeout)
	if err != nil {
		return nil, err
	}
	visit, err := mailbox.ListRoot(ctx, folder, m.Name)
	if err != nil {
		return nil, err
	}
	return visit, visit.CheckHome()
}

// Survey takes every listing that a cycle starts with.
func (m *Machine) Survey(ctx context.Context, timeout time.Duration) (*mailbox.Visit, error) {
	folder, err := m.Remote.Visit(ctx, timeout)
	if err != nil {
		return nil, err
	}
	if err := folder.ForgetFolders(ctx); err != nil {
		return nil, err
	}
	return mailbox.Survey(ctx, folder, m.Name)
}
