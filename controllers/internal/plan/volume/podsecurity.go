package volume

import (
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podsecurity "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"upkeep.dev/upkeep/controllers/internal/plan/rollout"
)

var evaluator = sync.OnceValues(func() (policy.Evaluator, error) { return policy.NewEvaluator(policy.DefaultChecks(), nil) })

// checkPodSecurity refuses volumes that the namespace's enforced level forbids. Pod Security admission accepts such a
// workload, and then refuses each of its pods.
func checkPodSecurity(added []corev1.Volume, result rollout.DryRun) error {
	defaults := podsecurity.Policy{Enforce: podsecurity.LevelVersion{Level: podsecurity.LevelPrivileged, Version: podsecurity.LatestVersion()}}
	if result.PodSecurityWarning && result.NamespaceLabels[podsecurity.WarnLevelLabel] == "" {
		// If no label explains the warning, the cluster has defaults, and those cannot be read.
		defaults.Enforce.Level = podsecurity.LevelBaseline
	}
	levels, _ := podsecurity.PolicyToEvaluate(result.NamespaceLabels, defaults) // A bad label gives the level that admission takes.
	checks, err := evaluator()
	if err != nil {
		return fmt.Errorf("loading the Pod Security checks: %w", err)
	}
	// A pod with these volumes and nothing else violates only what they do.
	verdict := policy.AggregateCheckResults(checks.EvaluatePod(levels.Enforce, &metav1.ObjectMeta{}, &corev1.PodSpec{Volumes: added}))
	if !verdict.Allowed {
		return fmt.Errorf("its pods would violate PodSecurity %q: %s; use another kind of volume, or change the namespace's level",
			levels.Enforce, verdict.ForbiddenDetail())
	}
	return nil
}
