package scenario

// All returns the scenarios in the order of their directories. The last is only for a manager with injection.
func All(injection bool) []Scenario {
	all := []Scenario{
		{"1-stale-subpath", "A file mounted with subPath never sees its ConfigMap change", staleSubPath},
		{"2-renamed-service", "Renaming a Service leaves the old one behind", renamedService},
		{"3-extra-volume", "A running Deployment needs one more volume", extraVolume},
		{"4-rotated-secret", "A rotated Secret never reaches environment variables", rotatedSecret},
		{"5-overlapping-labels", "A bare ReplicaSet shares its labels with other pods", overlappingLabels},
		{"6-roll-back-a-bad-config", "An edit of a shared ConfigMap crashes every pod that reads it", badConfig},
	}
	if injection {
		all = append(all, Scenario{"7-pin-config", "A bad value stays in a ConfigMap, and new pods keep starting", pinnedConfig})
	}
	return all
}

func staleSubPath(p *play) {
	const app, policy = "app=sample-app", "reloadpolicy/sample-app"
	p.say("Before")
	p.apply("1-app.yaml")
	p.awaitApp(1)
	p.expectFile(app, "/conf.yaml", "test")
	before := p.podNames(app)
	p.apply("2-policy.yaml")
	p.await(policy, "Ready")
	p.expect("opting in restarted nothing", p.podNames(app), before)

	p.say("After")
	p.apply("3-change.yaml")
	p.await(policy, "Ready")
	p.expectFile(app, "/conf.yaml", "test1")
	p.kubectl("get", policy)
}

func renamedService(p *play) {
	const policy = "pruneset/my-api"
	services := func() string { return p.quietly("get", "services", "-o=jsonpath={.items[*].metadata.name}") }
	p.say("Before")
	p.apply("1-app.yaml")
	p.apply("2-change.yaml")
	p.expect("Services", services(), "database my-api1 my-api2")

	p.say("After")
	p.apply("3-policy.yaml")
	p.await(policy, "Ready")
	p.expect("Services", services(), "database my-api2")
	p.kubectl("get", policy)
}

func extraVolume(p *play) {
	const app, policy = "app=patch-demo", "volumepatch/after-volume"
	p.say("Before")
	p.apply("1-storage.yaml")
	p.quietly("wait", "--for=jsonpath={.status.phase}=Bound", "pvc", "--all", "--timeout="+timeout.String())
	p.apply("2-app.yaml")
	p.awaitApp(2)
	p.expectMounts(app, "/tmp")

	p.say("After")
	p.apply("3-policy.yaml")
	p.await(policy, "Ready")
	p.expectMounts(app, "/tmp /opt")
	p.expect("the toleration is still there",
		p.quietly("get", "deployment/patch-demo", "-o=jsonpath={.spec.template.spec.tolerations[*].key}"), "dedicated")
	p.kubectl("get", policy)

	p.say("Undone")
	p.kubectl("delete", policy, "--timeout="+timeout.String())
	p.quietly("rollout", "status", "deployment/patch-demo", "--timeout="+timeout.String())
	p.expectMounts(app, "/tmp")
}

func rotatedSecret(p *play) {
	const policy, barePolicy = "reloadpolicy/db-clients", "reloadpolicy/db-bare"
	p.say("Before")
	p.apply("1-app.yaml")
	p.awaitApp(3)
	p.expectEnv("app=db-env", "password", "old-password")
	volumeUser := p.podNames("app=db-volume")
	p.apply("2-policy.yaml")
	p.await(policy, "Ready")

	p.say("After")
	p.apply("3-change.yaml")
	p.await(policy, "Ready")
	p.expectEnv("app=db-env", "username", "admin")
	p.expectEnv("app=db-env", "password", "new-password")
	p.expect("the pod with a volume needed no restart", p.podNames("app=db-volume"), volumeUser)
	p.await(barePolicy, "Stalled")
	p.expectEnv("app=db-bare", "password", "old-password")
	p.expect("the bare Pod is reported as", p.quietly("get", barePolicy, "-o=jsonpath={.status.targets[0].reason}"), "Immutable")
	p.kubectl("get", "reloadpolicies")
}

func overlappingLabels(p *play) {
	const own, other = "app=nginx-redis,!role", "role=neighbour"
	const policy, patch = "reloadpolicy/replicasets", "volumepatch/scratch"
	p.say("Before")
	p.apply("1-app.yaml")
	p.awaitApp(4)
	p.expectEnv(own, "GREETING", "hello")
	neighbour := p.podNames(other)
	p.apply("2-policy.yaml")
	p.await(policy, "Ready")

	p.say("After")
	p.apply("3-change.yaml")
	p.await(policy, "Ready")
	p.expectEnv(own, "GREETING", "goodbye")
	p.apply("4-patch.yaml")
	p.await(patch, "Ready")
	p.expectMounts(own, "/scratch")
	p.expect("the neighbour's pod was left alone", p.podNames(other), neighbour)

	warnings := []string{"events", "--for=" + policy, "--types=Warning"}
	p.until("SelectorOverlap", warnings...)
	p.kubectl(warnings...)
	p.kubectl("get", "upkeep")
}

func badConfig(p *play) {
	const policy = "reloadpolicy/shop"
	p.say("Before")
	p.apply("1-app.yaml")
	p.awaitApp(2)
	spared := p.podNames("app=checkout")
	p.apply("2-policy.yaml")
	p.await(policy, "Ready")

	p.say("After")
	p.apply("3-change.yaml")
	p.until("RolledBack RolledBack", "get", policy, "-o=jsonpath={.status.targets[*].reason}")
	p.expect("ConfigMap/shop has", p.quietly("get", "configmap/shop", "-o=jsonpath={.data.MODE}"), "serves")
	p.expectEnv("tier=shop", "MODE", "serves")
	p.expect("only the canary was restarted", p.podNames("app=checkout"), spared)
	p.kubectl("get", policy)
}

func pinnedConfig(p *play) {
	const policy, shop = "reloadpolicy/shop", "tier=shop"
	rolledOut := func() { p.quietly("rollout", "status", "deployments", "--timeout="+timeout.String()) }
	p.say("Before")
	p.apply("1-policy.yaml")
	p.await(policy, "Ready")
	p.apply("2-app.yaml")
	p.awaitApp(2)
	p.await(policy, "Ready")

	p.say("After")
	p.apply("3-change.yaml")
	p.until("RolledBack", "get", policy, `-o=jsonpath={.status.conditions[?(@.type=="Stalled")].reason}`)
	p.kubectl("scale", "deployment/checkout", "--replicas=2")
	rolledOut()
	p.expect("ConfigMap/shop still has", p.quietly("get", "configmap/shop", "-o=jsonpath={.data.MODE}"), "crashes")
	p.expectEnv(shop, "MODE", "serves")
	p.kubectl("get", policy)

	p.say("Fixed")
	p.apply("4-fix.yaml")
	p.await(policy, "Ready")
	p.expectEnv(shop, "MODE", "fixed")

	p.say("Undone")
	p.kubectl("rollout", "undo", "deployment/checkout")
	rolledOut()
	p.expectEnv("app=checkout", "MODE", "serves")
}
