package toolcache

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// EnsureConda installs conda-forge's packages, each as NAME or NAME=VERSION, into the cache's folder called name.
// It returns that folder, whose programs are under bin.
func EnsureConda(ctx context.Context, name string, packages ...string) (string, error) {
	return Ensure(name, func(dir string) error {
		if _, err := exec.LookPath("micromamba"); err != nil {
			return fmt.Errorf("%w; install micromamba, which is a single binary and needs no root", err)
		}
		root := filepath.Dir(dir)
		_, err := Run(ctx, root, "micromamba", append([]string{"create", "--yes", "--quiet",
			"--root-prefix", filepath.Join(root, "micromamba"), "--prefix", dir,
			"--override-channels", "--channel", "conda-forge"}, packages...)...)
		return err
	})
}

// toolPackages has conda-forge's packages for each program that [Tool] knows.
var toolPackages = map[string][]string{
	"java": {"openjdk=17"},
	"mvn":  {"maven=3.9", "openjdk=17"},
	"npm":  {"nodejs=22"},
	"cc":   {"c-compiler"},
}

// Tool returns a command of java, mvn, npm or cc. The program on PATH comes first, since it knows the machine's mirrors
// and certificates. If there is none, it is installed from conda-forge.
func Tool(ctx context.Context, program string, args ...string) (*exec.Cmd, error) {
	if path, err := exec.LookPath(program); err == nil {
		return exec.Command(path, args...), nil
	}
	dir, err := EnsureConda(ctx, program+"-conda", toolPackages[program]...)
	if err != nil {
		return nil, fmt.Errorf("%s is not on PATH, and installing it failed: %w", program, err)
	}
	bin := filepath.Join(dir, "bin")
	cmd := exec.Command(filepath.Join(bin, program), args...)
	// Maven and npm look for the java and node that were installed with them.
	cmd.Env = append(os.Environ(), "PATH="+bin+string(filepath.ListSeparator)+os.Getenv("PATH"), "JAVA_HOME=")
	return cmd, nil
}

// RunTool is [Run] for a program of [Tool].
func RunTool(ctx context.Context, dir, program string, args ...string) error {
	cmd, err := Tool(ctx, program, args...)
	if err != nil {
		return err
	}
	_, err = run(cmd, dir)
	return err
}
