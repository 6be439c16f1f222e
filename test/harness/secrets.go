package harness

import (
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SetTLSSecret creates or updates a TLS Secret. It takes the name in the same form as a Service's.
func (w *World) SetTLSSecret(secret string, certificate, key []byte) {
	w.Helper()
	namespace, name := w.split(secret)
	object := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Type: corev1.SecretTypeTLS,
		Data: map[string][]byte{corev1.TLSCertKey: certificate, corev1.TLSPrivateKeyKey: key},
	}
	_, err := w.CoreV1().Secrets(namespace).Update(ctx, object, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		_, err = w.CoreV1().Secrets(namespace).Create(ctx, object, metav1.CreateOptions{})
	}
	w.Must(err)
}

// DeleteSecret deletes a Secret, if it exists.
func (w *World) DeleteSecret(secret string) {
	w.Helper()
	namespace, name := w.split(secret)
	w.Must(ignoreNotFound(w.CoreV1().Secrets(namespace).Delete(ctx, name, metav1.DeleteOptions{})))
}

// MountToken swaps the token as a kubelet does: through a symlink, and with a newline.
func (w *World) MountToken(token string) (env []string) {
	dir, err := os.MkdirTemp(w.Dir, "secret")
	w.Must(err)
	w.Must(os.WriteFile(filepath.Join(dir, "token"), []byte(token+"\n"), 0o600))
	w.Must(os.Symlink(dir, filepath.Join(w.Dir, "next")))
	w.Must(os.Rename(filepath.Join(w.Dir, "next"), filepath.Join(w.Dir, "data")))
	return []string{"HCLOUD_TOKEN=", "HCLOUD_TOKEN_FILE=" + filepath.Join(w.Dir, "data", "token")}
}
