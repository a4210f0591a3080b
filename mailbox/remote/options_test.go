package remote

import (
	"testing"

	_ "github.com/rclone/rclone/backend/drive"
	_ "github.com/rclone/rclone/backend/dropbox"
	_ "github.com/rclone/rclone/backend/s3"
	"github.com/rclone/rclone/fs"
)

// No test can reach these services, so this reads their real backends' options as rclone would.
func TestHostedBackendsGetTheOptionsThatAMailboxNeeds(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ path, option, want string }{
		{":drive:mail", "use_trash", "false"},
		{":drive,use_trash=true:mail", "use_trash", "true"},
		{":drive,team_drive=0AB:mail", "use_trash", "true"},
		{":dropbox,batch_mode=async:mail", "batch_mode", "sync"},
		{":dropbox,batch_mode=off:mail", "batch_mode", "off"},
		{":s3:mail", "no_head_object", "true"},
		{":s3,download_url=cdn.invalid:mail", "no_head_object", "false"},
	} {
		info, _, _, config, err := fs.ConfigFs(c.path)
		if err != nil {
			t.Fatal(err)
		}
		options, err := new(connection).optionsFor(t.Context(), info, config)
		if err != nil {
			t.Fatal(err)
		}
		_, _, _, config, err = fs.ConfigFs(folderPath(c.path, options))
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := config.Get(c.option); got != c.want {
			t.Errorf("%s has %s = %s, want %s", c.path, c.option, got, c.want)
		}
	}
}
