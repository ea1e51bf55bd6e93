package manifest

import (
	"os"
	"path/filepath"
	"strings"
)

// Folder is one that lies beneath the input, and that Read passes over, as kubectl does.
type Folder struct {
	Path string
	// Why follows "since", and names the way out.
	Why string
	// Objects are those in it or beneath it that can be read.
	Objects []Object
}

// Unread returns the folders that Read passes over.
func (in Input) Unread() (folders []Folder) {
	w := walker{visited: map[string]bool{}}
	var search func(path string)
	search = func(path string) {
		for _, folder := range w.subfolders(path) {
			info, _ := os.Lstat(folder)
			switch w.objects = nil; {
			case !in.Recursive:
				folders = append(folders, Folder{folder, "-R is not given; give -R", w.readAll(folder)})
			case info != nil && !info.IsDir():
				folders = append(folders, Folder{folder, "-R follows no link; name it with a -f of its own", w.readAll(folder)})
			default:
				search(folder)
			}
		}
	}
	for _, pattern := range in.Files {
		matches, _ := filepath.Glob(pattern)
		for _, path := range append(matches, pattern) {
			search(path)
		}
	}
	return folders
}

type walker struct {
	reader
	// visited has the folders by their real paths, since links may form a circle.
	visited map[string]bool
}

// subfolders follows links, and leaves out hidden folders such as .git. It returns none for a folder that it has been asked about.
func (w *walker) subfolders(path string) (folders []string) {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil || w.visited[resolved] {
		return nil
	}
	w.visited[resolved] = true
	entries, _ := os.ReadDir(path)
	for _, entry := range entries {
		child := filepath.Join(path, entry.Name())
		if info, err := os.Stat(child); err == nil && info.IsDir() && !strings.HasPrefix(entry.Name(), ".") {
			folders = append(folders, child)
		}
	}
	return folders
}

// readAll passes over whatever is no manifest.
func (w *walker) readAll(folder string) []Object {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if isManifest(entry.Name()) {
			_ = w.file(filepath.Join(folder, entry.Name()))
		}
	}
	for _, child := range w.subfolders(folder) {
		w.readAll(child)
	}
	return w.objects
}
