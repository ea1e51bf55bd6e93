package prune

import (
	"strings"
	"testing"
)

func TestUsers(t *testing.T) {
	pod, template := usesConfig("a"), "{template: {spec: "+usesConfig("a")+"}}"
	const claims = "spec: {serviceName: a, volumeClaimTemplates: [{metadata: {name: data}}]}"
	const shared = "selector: {}, versionLabel: version, version: 1"
	for _, test := range []struct{ object, user, body, want string }{
		{"ConfigMap/a", "Pod/u", "spec: " + pod, "InUse"},
		{"Secret/a", "Pod/u", "spec: " + pod, "Deleting"},
		{"ConfigMap/a", "Pod/u", "status: {phase: Succeeded}, spec: " + pod, "Deleting"},
		{"ServiceAccount/a", "Pod/u", "spec: {serviceAccountName: a}", "InUse"},
		{"ResourceClaim/a", "Pod/u", "spec: {resourceClaims: [{name: gpu, resourceClaimName: a}]}", "InUse"},
		{"ConfigMap/a", "Deployment/u", "spec: " + template, "InUse"},
		{"ConfigMap/a", "DaemonSet/u", "spec: " + template, "InUse"},
		{"ConfigMap/a", "StatefulSet/u", "spec: " + template, "InUse"},
		{"ConfigMap/a", "ReplicaSet/u", "spec: " + template, "InUse"},
		{"ConfigMap/a", "ReplicationController/u", "spec: " + template, "InUse"},
		{"ConfigMap/a", "ControllerRevision/u", "data: {spec: " + template + "}", "InUse"},
		{"ConfigMap/a", "CronJob/u", "spec: {suspend: true, jobTemplate: {spec: " + template + "}}", "InUse"},
		{"ConfigMap/a", "Job/u", "spec: " + template, "InUse"},
		{"ConfigMap/a", "Job/u", "status: {conditions: [{type: Complete, status: 'True'}]}, spec: " + template, "Deleting"},
		{"ConfigMap/a", "Rollout.example.com/u", "spec: {pods: {spec: " + pod + "}}", "InUse"},
		{"Service/a", "StatefulSet/u", claims, "InUse"},
		{"PersistentVolumeClaim/data-u-7", "StatefulSet/u", claims, "InUse"},
		{"PersistentVolumeClaim/data-u-old-0", "StatefulSet/u", claims, "Deleting"},
		{"Secret/a", "ServiceAccount/u", "imagePullSecrets: [{name: a}]", "InUse"},
		{"Secret/a", "ServiceAccount/u", "secrets: [{name: a}]", "InUse"},
		{"Secret/a", "Ingress/u", "spec: {tls: [{secretName: a}]}", "InUse"},
		{"Secret/a", "Ingress/u", "metadata: {annotations: {example.com/auth-secret: shop/a}}", "InUse"},
		{"Service/a", "Ingress/u", "spec: {defaultBackend: {service: {name: a}}}", "InUse"},
		{"Service/a", "Ingress/u", "spec: {rules: [{host: h}, {http: {paths: [{backend: {service: {name: a}}}]}}]}", "InUse"},
		{"Role/a", "RoleBinding/u", "roleRef: {kind: Role, name: a}", "InUse"},
		{"Role/a", "RoleBinding/u", "roleRef: {kind: ClusterRole, name: a}", "Deleting"},
		{"ServiceAccount/a", "RoleBinding/u", "subjects: [{kind: ServiceAccount, name: a}]", "InUse"},
		{"ServiceAccount/a", "RoleBinding/u", "subjects: [{kind: ServiceAccount, name: a, namespace: other}]", "Deleting"},
		{"ConfigMap/a", "ReloadPolicy.upkeep.dev/u", "spec: {sources: {include: [{kind: cm, name: a}]}}", "InUse"},
		{"Secret/a", "ReloadPolicy.upkeep.dev/u", "spec: {sources: {include: [{kind: Secret, selector: {}}]}}", "InUse"},
		{"Secret/a", "ReloadPolicy.upkeep.dev/u", "spec: {sources: {include: [{kind: cm, selector: {}}]}}", "Deleting"},
		{"Secret/a", "ClusterReloadPolicy.upkeep.dev/u", "spec: {namespaceSelector: {matchLabels: {team: shop}}, sources: {include: [{kind: Secret, name: a}]}}", "InUse"},
		{"Secret/a", "ClusterReloadPolicy.upkeep.dev/u", "spec: {namespaceSelector: {matchLabels: {team: bank}}, sources: {include: [{kind: Secret, name: a}]}}", "Deleting"},
		{"Secret/a", "VolumePatch.upkeep.dev/u", "spec: {volumes: [{secret: {secretName: a}}]}", "InUse"},
		{"Secret/a", "VolumePatch.upkeep.dev/u", "spec: {volumes: [{emptyDir: {sizeLimit: '1e1.5'}}, {secret: {secretName: a}}]}", "InUse"},
		{"Secret/b", "VolumePatch.upkeep.dev/u", "spec: {volumes: [{emptyDir: {sizeLimit: '1e1.5'}}, {secret: {secretName: a}}]}", "Deleting"},
		{"ConfigMap/a", "PruneSet.upkeep.dev/u", "spec: {kinds: [cm], suspend: true, " + shared + "}", "Shared"},
		{"ConfigMap/a", "PruneSet.upkeep.dev/u", "spec: {kinds: [cm], dryRun: true, " + shared + "}", "Deleting"},
		{"ConfigMap/a", "PruneSet.upkeep.dev/u", "spec: {kinds: [svc], " + shared + "}", "Deleting"},
	} {
		t.Run(test.object+" "+test.user+" "+test.body, func(t *testing.T) {
			n := midRelease(t, "deleteClaims: true")
			n.put(test.object, "1")
			n.put(test.user, "", test.body)
			plan := n.expect(test.object + " " + test.want)
			if test.want == "Deleting" {
				return
			}
			user := n.objects[test.user]
			if message := verdictOf(plan, test.object).Message; !strings.Contains(message, user.GetKind()+"/u") {
				t.Errorf("%q does not name the user", message)
			}
		})
	}
}

func TestWhatIsSparedSparesInTurn(t *testing.T) {
	n := midRelease(t)
	n.put("Secret/token", "1", "metadata: {annotations: {kubernetes.io/service-account.name: robot}}")
	n.put("ServiceAccount/robot", "1")
	n.put("Pod/user", "", "spec: {serviceAccountName: robot}")
	n.expect("ServiceAccount/robot InUse", "Secret/token InUse")
	delete(n.objects, "Pod/user")
	n.expect("ServiceAccount/robot Deleting", "Secret/token WaitingForUsers")
}

// deploy makes a Deployment, its ReplicaSet and a ready pod, all of one name.
func (n *namespace) deploy(name, version, config string) {
	n.put("Deployment/"+name, version, templateUsing(config))
	n.put("ReplicaSet/"+name, "", "metadata: {"+ownedByRef("apps/v1", "Deployment/"+name)+"}", templateUsing(config))
	n.put("Pod/"+name, "", "metadata: {labels: {tier: web}, "+ownedByRef("apps/v1", "ReplicaSet/"+name)+"}",
		"spec: "+usesConfig(config), "status: {conditions: [{type: Ready, status: 'True'}]}")
}

func TestConfigGoesAfterThePods(t *testing.T) {
	n := midRelease(t)
	n.put("ConfigMap/old", "1")
	n.deploy("old", "1", "old")
	id := n.expect("Deployment/old Deleting").ID
	for _, user := range []string{"Deployment/old", "ReplicaSet/old", "Pod/old"} {
		if plan := n.expect("ConfigMap/old WaitingForUsers"); plan.ID != id {
			t.Errorf("the plan's ID changed before %s went", user)
		}
		delete(n.objects, user)
	}
	n.expect("ConfigMap/old Deleting")
}

func TestPodOfAnUnknownOwnerStays(t *testing.T) {
	n := midRelease(t)
	n.put("ConfigMap/old", "1")
	n.put("Pod/user", "", "metadata: {"+ownedByRef("example.com/v1", "Widget/w")+"}", "spec: "+usesConfig("old"))
	n.expect("ConfigMap/old InUse")
}

func TestOwnersInACircle(t *testing.T) {
	n := midRelease(t)
	n.put("ConfigMap/old", "1")
	n.put("Pod/a", "", "metadata: {"+ownedByRef("v1", "Pod/b")+"}", "spec: "+usesConfig("old"))
	n.put("Pod/b", "", "metadata: {"+ownedByRef("v1", "Pod/a")+"}")
	n.expect("ConfigMap/old InUse")
}

func TestOnlyReadyBackend(t *testing.T) {
	n := midRelease(t)
	n.put("ConfigMap/old", "1")
	n.deploy("old", "1", "old")
	n.put("Service/web", "1", "spec: {selector: {tier: web}}")
	n.expect("Deployment/old Deleting", "Service/web Deleting")

	n.put("Service/web", "2", "spec: {selector: {tier: web}}")
	n.put("Pod/unready", "", "metadata: {labels: {tier: web}}")
	n.expect("Deployment/old InUse", "ConfigMap/old InUse")

	n.deploy("new", "2", "new")
	n.expect("Deployment/old Deleting")
}

func TestGarbageCollectionIsForeseen(t *testing.T) {
	child := "metadata: {" + ownedByRef("example.com/v1", "Widget.example.com/old")
	for _, test := range []struct{ name, version, metadata, spec, want string }{
		{"Secret/child", "1", "", "", "Deleting"},
		{"PersistentVolumeClaim/child", "", "", "", "HoldsData"},
		{"PersistentVolumeClaim/child", "", "", "deleteClaims: true", "Deleting"},
		{"Secret/child", "2", "", "", "InUse"},
		{"Secret/child", "1", `annotations: {upkeep.dev/keep: "true"}`, "", "InUse"},
		{"ReplicaSet/child", "1", `annotations: {upkeep.dev/keep: "true"}`, "", "Deleting"},
		{"ConfigMap/used", "1", "", "", "InUse"},
	} {
		t.Run(test.name+" "+test.version+test.metadata+test.spec, func(t *testing.T) {
			n := midRelease(t, test.spec)
			n.put("Widget.example.com/old", "1")
			n.put("Pod/user", "", "spec: "+usesConfig("used"))
			n.put(test.name, test.version, child+", "+test.metadata+"}")
			n.expect("Widget/old " + test.want)
		})
	}
}
