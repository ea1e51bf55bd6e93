package prune

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// largest is the size of the best matching, by trying all.
func largest(options [][]int, taken []int) int {
	if len(options) == 0 {
		return 0
	}
	best := largest(options[1:], taken)
	for _, good := range options[0] {
		if !slices.Contains(taken, good) {
			best = max(best, 1+largest(options[1:], append(taken, good)))
		}
	}
	return best
}

func TestOnlyWhatEveryBestMatchingCoversIsMatched(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const goods = 5
		options := rapid.SliceOfN(rapid.SliceOfNDistinct(rapid.IntRange(0, goods-1), 0, 3, rapid.ID), 1, 6).Draw(t, "options")
		gets := surelyMatched(options, goods)
		for i, good := range gets {
			needed := largest(slices.Delete(slices.Clone(options), i, i+1), nil) < largest(options, nil)
			if needed != (good >= 0) || good >= 0 && (!slices.Contains(options[i], good) || slices.Index(gets, good) != i) {
				t.Fatalf("claimant %d gets %d of %v", i, good, gets)
			}
		}
	})
}
