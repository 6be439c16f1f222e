// Package report writes changes and problems to the log, to Events and to a
// Service's status. It writes only when something is different.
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
	minLevel, _ := zapcore.ParseLevel(level)
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(out)), minLevel))
}

// RouteKlog sends client-go's lines to the log. Its errors are warnings, unless
// explained says that a line of ours already covers them; the rest is debug.
func RouteKlog(log *zap.Logger, explained func() bool) {
	lowered := zap.New(levelLowerer{log.Core(), explained}).Named("client-go")
	klog.SetLoggerWithOptions(zapr.NewLogger(lowered), klog.ContextualLogger(true))
}

// levelLowerer lowers the level of each line.
type levelLowerer struct {
	zapcore.Core
	explained func() bool
}

func (d levelLowerer) With(fields []zapcore.Field) zapcore.Core {
	return levelLowerer{d.Core.With(fields), d.explained}
}

func (d levelLowerer) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if entry.Level >= zapcore.ErrorLevel && !d.explained() {
		entry.Level = zapcore.WarnLevel
	} else {
		entry.Level = min(entry.Level, zapcore.DebugLevel)
	}
	return d.Core.Check(entry, checked)
}
