// Checks a ledger's checkpoint, tiles and proofs with the code of Go's checksum database.
//
//	verify_log URL LOGKEY < claims.json
//
// Each claim is {"index": N, "proof": [...]} or {"oldCheckpoint": NOTE, "proof": [...]}.
package main

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

type claim struct {
	Index         int64
	OldCheckpoint string
	Proof         []tlog.Hash
}

// server is a tlog.TileReader.
type server string

func (s server) get(path string) []byte {
	reply, err := http.Get(string(s) + "/" + path)
	check(path, err)
	defer reply.Body.Close()
	require(path+" is served", reply.StatusCode == http.StatusOK)
	data, err := io.ReadAll(reply.Body)
	check(path, err)
	return data
}

// tile maps Go's paths, which hold the height and call entries "data", to those of tlog-tiles.
func (s server) tile(tile tlog.Tile) []byte {
	return s.get(strings.NewReplacer("tile/8/data", "tile/entries", "tile/8", "tile").Replace(tile.Path()))
}

func (s server) Height() int { return 8 }

func (s server) SaveTiles([]tlog.Tile, [][]byte) {}

func (s server) ReadTiles(tiles []tlog.Tile) (data [][]byte, err error) {
	for _, tile := range tiles {
		data = append(data, s.tile(tile))
	}
	return
}

func main() {
	source := server(os.Args[1])
	key, err := note.NewVerifier(os.Args[2])
	check("log key", err)
	tree := openCheckpoint(source.get("checkpoint"), key)
	leaves := readLeaves(source, tree)
	var claims []claim
	check("claims", json.NewDecoder(os.Stdin).Decode(&claims))
	for _, c := range claims {
		if c.OldCheckpoint == "" {
			check("inclusion", tlog.CheckRecord(c.Proof, tree.N, tree.Hash, c.Index, leaves[c.Index]))
		} else {
			old := openCheckpoint([]byte(c.OldCheckpoint), key)
			check("consistency", tlog.CheckTree(c.Proof, tree.N, tree.Hash, old.N, old.Hash))
		}
	}
	fmt.Printf("%d entries, %d proofs\n", len(leaves), len(claims))
}

func openCheckpoint(signed []byte, key note.Verifier) tlog.Tree {
	opened, err := note.Open(signed, note.VerifierList(key))
	check("checkpoint", err)
	lines := strings.Split(opened.Text, "\n")
	require("the checkpoint has the key's origin", len(lines) == 4 && lines[0] == key.Name())
	size, err := strconv.ParseInt(lines[1], 10, 64)
	check("checkpoint size", err)
	root, err := tlog.ParseHash(lines[2])
	check("checkpoint root", err)
	return tlog.Tree{N: size, Hash: root}
}

// readLeaves hashes every entry, and holds the hashes against tiles that lead to the tree's root.
func readLeaves(source server, tree tlog.Tree) (leaves []tlog.Hash) {
	var places []int64
	for first := int64(0); first < tree.N; first += 256 {
		width := tree.N - first
		if width > 256 {
			width = 256
		}
		data := source.tile(tlog.Tile{H: 8, L: -1, N: first / 256, W: int(width)})
		for len(data) > 0 {
			end := 2 + int(binary.BigEndian.Uint16(data))
			places = append(places, tlog.StoredHashIndex(0, int64(len(leaves))))
			leaves, data = append(leaves, tlog.RecordHash(data[2:end])), data[end:]
		}
	}
	require("the bundles hold every entry", int64(len(leaves)) == tree.N)
	tiled, err := tlog.TileHashReader(tree, source).ReadHashes(places)
	check("tiles", err)
	for index, leaf := range leaves {
		require(fmt.Sprintf("entry %d is in the tree", index), leaf == tiled[index])
	}
	return
}

func check(what string, err error) {
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", what, err)
		os.Exit(1)
	}
}

func require(what string, holds bool) {
	if !holds {
		check(what, fmt.Errorf("no"))
	}
}
