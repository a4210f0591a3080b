package selfdev

import "context"

func Recent(t *Task, ctx context.Context, commits int) ([]string, error) {
	return t.work.recent(ctx, commits)
}
