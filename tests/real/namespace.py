"""One test's part of the cluster."""

import itertools

from real.steps import documented_permissions
from support.product import eventually

RBAC = "/apis/rbac.authorization.k8s.io/v1"
numbers = itertools.count()


class Namespace:
    """The user `moorage` has exactly the manual's permissions here, and none anywhere else."""

    def __init__(self, api):
        self._api = api
        self.name = f"test-{next(numbers)}"
        self.jobs_path = f"/apis/batch/v1/namespaces/{self.name}/jobs"
        self.pods_path = f"/api/v1/namespaces/{self.name}/pods"
        api("POST", "/api/v1/namespaces", {"metadata": {"name": self.name}})
        self._grant_documented_permissions()

    def jobs(self):
        return self._api("GET", self.jobs_path)["items"]

    def pods(self):
        return self._api("GET", self.pods_path)["items"]

    def job(self):
        (job,) = eventually(self.jobs)
        return job

    def pod(self):
        (pod,) = eventually(self.pods)
        return pod

    def await_deletion_of_pod(self):
        eventually(lambda: "deletionTimestamp" in self.pod()["metadata"])

    def delete_job(self, policy):
        path = f"{self.jobs_path}/{self.job()['metadata']['name']}"
        self._api("DELETE", path, {"propagationPolicy": policy})

    def _grant_documented_permissions(self):
        rules = [
            {"apiGroups": ["batch" if kind == "jobs" else ""], "resources": [kind], "verbs": verbs}
            for kind, *verbs in documented_permissions("kubernetes")
        ]
        named = {"metadata": {"name": "moorage"}}
        binding = {
            "roleRef": {"kind": "Role", "name": "moorage"},
            "subjects": [{"kind": "User", "name": "moorage"}],
        }
        self._api("POST", f"{RBAC}/namespaces/{self.name}/roles", named | {"rules": rules})
        self._api("POST", f"{RBAC}/namespaces/{self.name}/rolebindings", named | binding)
        action = {"namespace": self.name, "verb": "list", "resource": "pods"}
        review = {"spec": {"user": "moorage", "resourceAttributes": action}}
        reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        eventually(lambda: self._api("POST", reviews, review)["status"]["allowed"])
