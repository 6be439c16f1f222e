package report

import (
	"errors"
	"os"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

const clusterTopic = "kubernetes"

// ClusterReached takes the result of every request to the API server, and logs an outage once.
func (j *Journal) ClusterReached(err error) {
	switch down := j.ClusterIsDown(); {
	case err == nil && down:
		j.Problems(clusterTopic, Subject{})
	case err != nil && !down:
		if call, ok := errors.AsType[*os.SyscallError](err); ok {
			err = call.Err
		}
		j.Problems(clusterTopic, Subject{}, problem.Problem{
			Reason: problem.KubernetesUnreachable, Message: "the Kubernetes API server does not answer: " + err.Error(),
			Remedy: "check the control plane and the network between it and the daemon; balancers stay as they are, and the daemon keeps trying",
		})
	}
}

// ClusterIsDown reports whether the last request to the API server got no answer.
func (j *Journal) ClusterIsDown() bool { return j.HasProblems(clusterTopic) }

// ClusterAnswered reports a repeated task whose request the API server refused, until it succeeds.
func (j *Journal) ClusterAnswered(task string, err error) {
	var status apierrors.APIStatus
	if err == nil {
		j.Problems(task, Subject{})
	} else if errors.As(err, &status) {
		j.Problems(task, Subject{}, problem.Problem{
			Reason: problem.KubernetesRefused, Message: err.Error(),
			Remedy: "check the API server's health, and that the service account has the rights in the shipped manifests",
		})
	}
}
