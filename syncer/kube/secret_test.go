package kube

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/test/hetznertest"
)

func tlsSecret(certificate, key []byte) *corev1.Secret {
	return &corev1.Secret{Type: corev1.SecretTypeTLS, Data: map[string][]byte{"tls.crt": certificate, "tls.key": key}}
}

func rsaPair(t *testing.T, issuer string) (certificate, key []byte) {
	private, err := rsa.GenerateKey(rand.Reader, 1024)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{Subject: pkix.Name{CommonName: issuer}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	if err != nil {
		t.Fatal(err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(private)})
}

func TestParseIgnoresHowThePairIsWritten(t *testing.T) {
	certificate, key := rsaPair(t, "a.example")
	want := ParseSecret(tlsSecret(certificate, key))
	if want.State != Valid || want.Pair.Chain != string(certificate) {
		t.Fatalf("%+v", want)
	}
	for name, write := range map[string]func([]byte) []byte{
		"CRLF":            func(text []byte) []byte { return bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n")) },
		"byte order mark": func(text []byte) []byte { return append([]byte("\ufeff "), text...) },
		"openssl's text":  func(text []byte) []byte { return append([]byte("Bag Attributes\n"), text...) },
		"one file":        func([]byte) []byte { return slices.Concat(key, certificate) },
	} {
		got := ParseSecret(tlsSecret(write(certificate), write(key))).Pair
		if got.Chain != want.Pair.Chain || got.Digest != want.Pair.Digest || !reflect.DeepEqual(got.Key, want.Pair.Key) {
			t.Errorf("%s: %+v", name, got)
		}
	}
	issuer, _ := rsaPair(t, "issuer")
	if longer := ParseSecret(tlsSecret(slices.Concat(certificate, issuer), key)); longer.State != Valid || longer.Pair.Digest == want.Pair.Digest {
		t.Errorf("an added issuer must change the digest: %+v", longer)
	}
	if printed := fmt.Sprintf("%v %+v %#v", want, want, want); strings.Contains(printed, strings.Split(string(key), "\n")[2]) {
		t.Error("the key can be printed")
	}
}

func TestParseSaysWhatIsWrong(t *testing.T) {
	certificate, key := hetznertest.NewKeyPair(time.Now().Add(time.Hour), "a.example")
	other, otherKey := hetznertest.NewKeyPair(time.Now().Add(time.Hour), "a.example")
	opaque, token := tlsSecret(certificate, key), tlsSecret(certificate, key)
	opaque.Type, token.Type = corev1.SecretTypeOpaque, corev1.SecretTypeBootstrapToken
	if got := ParseSecret(opaque); got.State != Valid {
		t.Errorf("an Opaque Secret is refused: %s", got.Cause)
	}
	for _, c := range []struct {
		secret *corev1.Secret
		state  SecretState
		cause  string
	}{
		{token, Invalid, `its type is "bootstrap.kubernetes.io/token"`},
		{&corev1.Secret{Type: corev1.SecretTypeOpaque}, Invalid, "no tls.crt"},
		{tlsSecret(bytes.Repeat(certificate, 1000), key), Invalid, "longer than 64 KiB"},
		{tlsSecret(nil, key), Missing, "empty"},
		{tlsSecret(rsaPair(t, temporaryIssuer)), Missing, "temporary"},
		{tlsSecret(key, certificate), Invalid, "no certificate"},
		{tlsSecret(certificate, nil), Invalid, "no private key"},
		{tlsSecret(certificate, otherKey), Invalid, "not the key"},
		{tlsSecret(slices.Concat(other, certificate), key), Invalid, "not the key"},
		{tlsSecret(slices.Concat(certificate, other[:100]), key), Invalid, "cut off"},
		{tlsSecret(slices.Concat(certificate, bytes.ReplaceAll(key, []byte("PRIVATE KEY"), []byte("CERTIFICATE"))), key), Invalid, "malformed"},
		{tlsSecret(certificate, bytes.ReplaceAll(key, []byte("PRIVATE"), []byte("ENCRYPTED PRIVATE"))), Invalid, "password"},
	} {
		if got := ParseSecret(c.secret); got.State != c.state || !strings.Contains(got.Cause, c.cause) || got.Pair != (KeyPair{}) {
			t.Errorf("want %q, got %+v", c.cause, got)
		}
	}
}
