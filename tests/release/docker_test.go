package release_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/tailrace-cdc/tailrace/tests/internal/harness"
	"github.com/tailrace-cdc/tailrace/tests/servers/toolcache"
)

// No engine is needed: the build command runs here, on the files that .dockerignore lets through.
func TestDockerfileBuildCommand(t *testing.T) {
	clone := cloneTagged(t)
	dockerfile, rules := read(t, clone, "deploy/Dockerfile"), strings.Split(read(t, clone, ".dockerignore"), "\n")
	entries, err := os.ReadDir(clone)
	must(t, err)
	for _, entry := range entries {
		if !slices.Contains(rules, "!"+entry.Name()) {
			must(t, os.RemoveAll(filepath.Join(clone, entry.Name())))
		}
	}
	instruction := func(pattern string) string {
		match := regexp.MustCompile("(?m)^" + pattern + "$").FindStringSubmatch(dockerfile)
		if match == nil {
			t.Fatalf("the Dockerfile has no line like %s", pattern)
		}
		return match[1]
	}
	instruction(`USER ([1-9]\d*):[1-9]\d*`)
	run(t, clone, "env", "TARGETOS="+runtime.GOOS, "TARGETARCH="+runtime.GOARCH, "VERSION="+tag,
		"sh", "-c", instruction(`RUN (.* make build .*)`))
	try(t, filepath.Join(clone, instruction(`COPY --from=build /src/(\S+) /usr/local/bin/`)), tag)
}

type service struct {
	Environment map[string]string
	Build       *struct{ Context, Dockerfile string }
	Volumes     []struct{ Type, Source, Target string }
	Ports       []struct {
		HostIP string `json:"host_ip"`
	}
}

func TestComposeFile(t *testing.T) {
	tools, err := toolcache.EnsureConda(t.Context(), "docker-compose-5.5.1", "docker-compose=5.5.1")
	must(t, err)
	var project struct{ Services map[string]service }
	resolved := run(t, checkout, filepath.Join(tools, "bin/docker-compose"), "--file",
		"deploy/compose/compose.yaml", "config", "--format", "json")
	must(t, json.Unmarshal([]byte(resolved), &project))

	var configPath string
	for name, s := range project.Services {
		for _, port := range s.Ports {
			if port.HostIP != "127.0.0.1" {
				t.Errorf("%s has a port beyond loopback", name)
			}
		}
		if s.Build != nil {
			read(t, s.Build.Context, s.Build.Dockerfile)
		}
		for _, volume := range s.Volumes {
			if volume.Type == "bind" {
				read(t, volume.Source) // Docker would mount an empty folder in place of a missing file.
			}
			if volume.Target == "/etc/tailrace/tailrace.yaml" {
				configPath = volume.Source
			}
		}
	}

	var env []string
	for name, value := range project.Services["tailrace"].Environment {
		env = append(env, name+"="+value)
	}
	harness.Start(t, env, "check", "--offline", "-c", configPath).Result(t).Want(t, 0, "the config is valid")
}
