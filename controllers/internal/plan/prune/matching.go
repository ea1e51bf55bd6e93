package prune

import "slices"

// surelyMatched shares some goods out among claimants, one each. options has the goods that each claimant would take. It returns
// what each gets, or -1 for one that some best way of sharing would leave without.
func surelyMatched(options [][]int, goods int) []int {
	holder := slices.Repeat([]int{-1}, goods)
	// take looks for a good that is free, or whose holder can take another: an augmenting path.
	var take func(claimant int, tried []bool) bool
	take = func(claimant int, tried []bool) bool {
		if at := slices.IndexFunc(options[claimant], func(good int) bool { return holder[good] < 0 }); at >= 0 {
			holder[options[claimant][at]] = claimant
			return true
		}
		for _, good := range options[claimant] {
			if !tried[good] {
				if tried[good] = true; take(holder[good], tried) {
					holder[good] = claimant
					return true
				}
			}
		}
		return false
	}
	// A search that fails has tried just the goods that the claimant could have had in another's place.
	contested := make([]bool, goods)
	for claimant := range options {
		if tried := slices.Clone(contested); !take(claimant, tried) {
			contested = tried
		}
	}
	gets := slices.Repeat([]int{-1}, len(options))
	for good, claimant := range holder {
		if claimant >= 0 && !contested[good] {
			gets[claimant] = good
		}
	}
	return gets
}
