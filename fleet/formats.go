package fleet

import (
	"github.com/fleetpost/fleetpost/fleet/internal/serial"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/statefile"
)

const (
	cycleFormat   statefile.Format[cycleRecord]     = 1
	reportFormat  statefile.Format[report]          = 1
	laterFormat   statefile.Format[[]event.Event]   = 1
	peersFormat   statefile.Format[map[string]peer] = 1
	trustFormat   statefile.Format[map[string]pin]  = 1
	serialFormat  statefile.Format[serial.Record]   = 1
	retiredFormat statefile.Format[[]string]        = 1
	signalFormat  statefile.Format[signalRecord]    = 1
	timerFormat   statefile.Format[timerRecord]     = 1
	wakeFormat    statefile.Format[wakeRecord]      = 1
)
