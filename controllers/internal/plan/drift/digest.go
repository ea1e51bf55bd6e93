package drift

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"hash"
	"strconv"
	"strings"
	"sync"

	"upkeep.dev/upkeep/controllers/internal/model/config"
	"upkeep.dev/upkeep/controllers/internal/model/pin"
)

// DigestKey makes digests that tell nothing to whoever lacks it.
type DigestKey []byte

// ID tells keys apart in a base.
func (k DigestKey) ID() string { return k.mac(6, "id") }

// digest stands for the given keys of one input. The namespace and the input's
// name go in, so that nobody can test a guess with a Secret of their own.
//
// A digest of all a source's keys has a second part, for their names alone.
func (k DigestKey) digest(namespace, input string, keys []config.DataKey, whole bool) string {
	values, names := []string{"values", namespace, input}, []string{"names", namespace, input}
	for _, key := range keys {
		values, names = append(values, key.Name, string(key.Sum[:])), append(names, key.Name)
	}
	if whole {
		return k.mac(12, values...) + "." + k.mac(3, names...)
	}
	return k.mac(12, values...)
}

// Digest stands for the present value of an input, in a workload's record.
func (k DigestKey) Digest(namespace string, in Input) string {
	return k.digest(namespace, in.ID(), in.keys(), in.Whole())
}

// ChangeID identifies the present value of an input in any namespace.
func (k DigestKey) ChangeID(in Input) string { return k.digest("", in.String(), in.keys(), false) }

// DataID identifies all of a source's data, in its history.
func (k DigestKey) DataID(src *config.Source) string {
	return k.digest(src.Namespace, "history of "+src.String(), src.Keys, false)
}

// CopyID identifies all of a source's data, in the name of its copy.
func (k DigestKey) CopyID(src *config.Source) pin.ID {
	parts := []string{"copy of", src.Namespace, src.String()}
	for _, key := range src.Keys {
		parts = append(parts, key.Name, string(key.Sum[:]), strconv.FormatBool(key.Binary))
	}
	return pin.ID{Key: k.encodedMAC(hex.EncodeToString, 2, "id"), Data: k.encodedMAC(hex.EncodeToString, 8, parts...)}
}

func sameKeyNames(a, b string) bool {
	_, namesA, _ := strings.Cut(a, ".")
	_, namesB, _ := strings.Cut(b, ".")
	return namesA == namesB
}

// mac is HMAC-SHA-256 over length-prefixed parts, cut to size bytes.
func (k DigestKey) mac(size int, parts ...string) string {
	return k.encodedMAC(base64.RawURLEncoding.EncodeToString, size, parts...)
}

func (k DigestKey) encodedMAC(encode func([]byte) string, size int, parts ...string) string {
	s, _ := signers.Get().(*signer)
	defer signers.Put(s)
	if s.Hash == nil || !bytes.Equal(s.key, k) {
		s.key, s.Hash = k, hmac.New(sha256.New, k)
	}
	s.buffer = s.buffer[:0]
	for _, part := range parts {
		s.buffer = append(binary.AppendUvarint(s.buffer, uint64(len(part))), part...)
	}
	s.Reset()
	s.Write(s.buffer)
	return encode(s.Sum(s.buffer[:0])[:size])
}

// signers are kept for the next digest, since keying one costs more than using it.
var signers = sync.Pool{New: func() any { return &signer{} }}

type signer struct {
	hash.Hash
	key, buffer []byte
}
