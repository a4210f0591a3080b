package selfdev

import "context"

const DefaultMaxAttempts = defaultMaxAttempts

func Recent(ctx context.Context, t *Task, commits int) ([]string, error) {
	return t.work.recent(ctx, commits)
}
