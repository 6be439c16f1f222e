// Package report tells people what happened and what is wrong: in the log, in
// Events and in a Service's status, each only when there is news.
package report

import (
	"io"

	"github.com/go-logr/zapr"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"k8s.io/klog/v2"
)

// NewLogger takes a level and a format that config has checked.
func NewLogger(out io.Writer, level, format string) *zap.Logger {
	encoding := zap.NewProductionEncoderConfig()
	encoding.EncodeTime, encoding.EncodeDuration = zapcore.ISO8601TimeEncoder, zapcore.StringDurationEncoder
	encoder := zapcore.NewJSONEncoder(encoding)
	if format == "console" {
		encoder = zapcore.NewConsoleEncoder(encoding)
	}
	least, _ := zapcore.ParseLevel(level)
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(out)), least))
}

// RouteKlog sends client-go's lines to the log. Its errors are warnings, unless
// explained says that a line of ours already covers them; the rest is debug.
func RouteKlog(log *zap.Logger, explained func() bool) {
	demoted := zap.New(demoting{log.Core(), explained}).Named("client-go")
	klog.SetLoggerWithOptions(zapr.NewLogger(demoted), klog.ContextualLogger(true))
}

type demoting struct {
	zapcore.Core
	explained func() bool
}

func (d demoting) With(fields []zapcore.Field) zapcore.Core {
	return demoting{d.Core.With(fields), d.explained}
}

func (d demoting) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if entry.Level >= zapcore.ErrorLevel && !d.explained() {
		entry.Level = zapcore.WarnLevel
	} else {
		entry.Level = min(entry.Level, zapcore.DebugLevel)
	}
	return d.Core.Check(entry, checked)
}
