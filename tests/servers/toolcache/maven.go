package toolcache

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Maven returns the cache's folder that holds the jars of the artifacts (group:artifact:version) and of what they need
// at run time, without those of the groups named.
func Maven(ctx context.Context, name string, artifacts, without []string) (string, error) {
	digest := sha256.Sum256(fmt.Appendf(nil, "{%s %v %v}", name, artifacts, without)) // A changed list gets a new folder.
	dir, err := Ensure(fmt.Sprintf("%s-%x", name, digest[:4]), func(dir string) error {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, "pom.xml"), []byte(pom(name, artifacts)), 0o644); err != nil {
			return err
		}
		return runMaven(ctx, dir, "dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=lib",
			"-DexcludeGroupIds="+strings.Join(without, ","))
	})
	if err != nil {
		return "", fmt.Errorf("fetch %s: %w", name, err)
	}
	return filepath.Join(dir, "lib"), nil
}

// MavenArchive returns the cache's folder called name, into which it unpacks an artifact (group:artifact:version:type:classifier).
func MavenArchive(ctx context.Context, name, artifact string) (string, error) {
	return Ensure(name, func(dir string) error {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, "pom.xml"), []byte(pom(name, nil)), 0o644); err != nil {
			return err
		}
		return runMaven(ctx, dir, "dependency:unpack", "-Dartifact="+artifact, "-DoutputDirectory=.")
	})
}

// runMaven gives each run a repository of its own, because Maven does not lock one that is shared.
func runMaven(ctx context.Context, dir string, args ...string) error {
	repository := filepath.Join(dir, "repository")
	common := []string{"--batch-mode", "--quiet", "-Dmaven.repo.local=" + repository}
	if err := RunTool(ctx, dir, "mvn", append(common, args...)...); err != nil {
		return err
	}
	return os.RemoveAll(repository)
}

func pom(name string, artifacts []string) string {
	var dependencies strings.Builder
	for _, artifact := range artifacts {
		parts := strings.Split(artifact, ":")
		fmt.Fprintf(&dependencies, "<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version></dependency>\n",
			parts[0], parts[1], parts[2])
	}
	return fmt.Sprintf(`<project><modelVersion>4.0.0</modelVersion>
<groupId>tailrace</groupId><artifactId>%s</artifactId><version>0</version>
<dependencies>
%s</dependencies></project>
`, name, &dependencies)
}
