package toolcache

import (
	"context"
	"path/filepath"
)

// EnsureConda installs conda-forge's packages, each as NAME or NAME=VERSION, into the cache's folder called name.
// It returns that folder, whose programs are under bin.
func EnsureConda(ctx context.Context, name string, packages ...string) (string, error) {
	return Ensure(name, func(dir string) error {
		root := filepath.Dir(dir)
		_, err := Run(ctx, root, "micromamba", append([]string{"create", "--yes", "--quiet",
			"--root-prefix", filepath.Join(root, "micromamba"), "--prefix", dir,
			"--override-channels", "--channel", "conda-forge"}, packages...)...)
		return err
	})
}
