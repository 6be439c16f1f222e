package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
)

// Command is the command line.
type Command struct {
	// Name is that of the subcommand, or kube.Name for the daemon. It is empty if nothing is left to do.
	Name       string
	Kubeconfig kube.Kubeconfig
	// Namespace is that of Services for check and plan, and the daemon's for release and teardown.
	Namespace string
	JSON      bool
	// Files are the files and folders of check and plan -f. "-" is standard input.
	Files []string

	// Service, without its namespace, and FailOnRisk belong to plan.
	Service    string
	FailOnRisk bool
	// Cluster and Yes belong to teardown.
	Cluster string
	Yes     bool
}

// kubectlFlags have the names and the help that they have in kubectl.
var kubectlFlags = clientcmd.RecommendedConfigOverrideFlags("")

// Parse reads the arguments after the program's name. It writes help, the version and completions to out.
func Parse(args []string, version string, out io.Writer) (Command, error) {
	var c Command
	root := &cobra.Command{
		Use: kube.Name, Long: daemonHelp + config.VariablesHelp(), SilenceErrors: true, SilenceUsage: true,
	}
	// cobra's own --version needs a template. With text/template, the linker keeps every unused method: 11 MB more.
	wantsVersion := root.Flags().BoolP("version", "v", false, "Print the version")
	printVersion := func(*cobra.Command, []string) { fmt.Fprintln(out, kube.Name, version) }
	root.Run = func(cmd *cobra.Command, args []string) {
		if *wantsVersion {
			printVersion(cmd, args)
		} else {
			c.Name = kube.Name
		}
	}
	root.AddCommand(c.subcommands()...)
	root.AddCommand(&cobra.Command{Use: "version", Short: "Print the version", Args: cobra.NoArgs, Run: printVersion})
	root.SetArgs(append([]string{}, args...)) // for nil, cobra would read the arguments of the process
	root.SetOut(out)
	chosen, err := root.ExecuteC()
	if err != nil {
		return c, fmt.Errorf("%w\nSee '%s --help'", err, chosen.CommandPath())
	}
	return c, nil
}

// choose notes the subcommand. It runs later, so that an error in the arguments can have its own exit code.
func (c *Command) choose(cmd *cobra.Command, _ []string) error {
	c.Name = cmd.Name()
	if output := cmd.Flag("output"); output != nil {
		format := strings.ToLower(output.Value.String())
		if format != "json" && format != "text" {
			return fmt.Errorf("-o: %s is not valid; use json or text", config.Quote(format))
		}
		c.JSON = format == "json"
	}
	return nil
}

func (c *Command) subcommands() []*cobra.Command {
	plan := &cobra.Command{
		Use: "plan [[NAMESPACE/]NAME | -f FILE...]", Short: "Show the balancers and what the daemon would change",
		Long: planHelp, Example: planExamples, Args: c.readPlanArgs, RunE: c.choose,
	}
	c.addClusterFlags(plan, "The namespace of the Services, and of manifests that name none")
	c.addFileFlags(plan)
	plan.Flags().BoolVar(&c.FailOnRisk, "fail-on-risk", false,
		"With -f, exit with 1 if an address is lost, traffic has a gap, or a port of a live balancer becomes public")

	check := &cobra.Command{
		Use: "check FILE...", Short: "Find mistakes in manifests, with no token and no cluster",
		Long: checkHelp, Example: checkExamples, Args: c.readFileArgs, RunE: c.choose,
	}
	c.addNamespaceFlag(check, `The namespace of manifests that name none (default "default")`)
	c.addFileFlags(check)

	release := &cobra.Command{
		Use: "release", Short: "Remove the daemon's finalizers and keep the balancers, for an uninstall",
		Long: releaseHelp, Example: releaseExamples, Args: cobra.ExactArgs(0), RunE: c.choose,
	}
	c.addClusterFlags(release, daemonNamespaceHelp)

	teardown := &cobra.Command{
		Use: "teardown [CLUSTER_ID]", Short: "List or delete what a cluster has at Hetzner",
		Long: teardownHelp, Example: teardownExamples, Args: c.readTeardownArgs, RunE: c.choose,
	}
	c.addClusterFlags(teardown, daemonNamespaceHelp)
	teardown.Flags().BoolVarP(&c.Yes, "yes", "y", false, "Delete what is listed, and wait until it is gone")
	return []*cobra.Command{plan, check, release, teardown}
}

func (c *Command) readPlanArgs(cmd *cobra.Command, args []string) error {
	switch {
	case len(c.Files) > 0:
		return c.readFileArgs(cmd, args) // a shell makes several words of -f *.yaml
	case c.FailOnRisk:
		return errors.New("--fail-on-risk needs manifests; give them with -f")
	case len(args) == 0:
		return nil
	}
	c.Service = strings.Join(args, " ")
	if namespace, name, ok := strings.Cut(c.Service, "/"); ok && (c.Namespace == "" || c.Namespace == namespace) {
		c.Namespace, c.Service = namespace, name
	}
	if c.Service == "" || strings.ContainsAny(c.Service, "/. ") {
		return fmt.Errorf("%q does not name one Service; use namespace/name or NAME -n NAMESPACE, or -f for a file",
			strings.Join(args, " "))
	}
	return nil
}

func (c *Command) readFileArgs(cmd *cobra.Command, args []string) error {
	c.Files = append(c.Files, args...)
	if len(c.Files) == 0 || slices.Contains(c.Files, "") {
		return fmt.Errorf("%s needs a file, a folder, or - for standard input", cmd.Name())
	}
	return nil
}

// readTeardownArgs accepts a run without arguments, because its error can then name the project's cluster IDs.
func (c *Command) readTeardownArgs(_ *cobra.Command, args []string) (err error) {
	if len(args) > 0 {
		c.Cluster, err = config.ParseClusterID(strings.Join(args, " "))
	} else if c.Yes {
		err = errors.New("teardown needs a cluster ID; run it without arguments to see those of the project")
	}
	return err
}

func (c *Command) addClusterFlags(cmd *cobra.Command, namespaceHelp string) {
	cmd.Flags().StringVar(&c.Kubeconfig.Path, clientcmd.RecommendedConfigPathFlag, "", "The kubeconfig file to use")
	kubectlFlags.CurrentContext.BindStringFlag(cmd.Flags(), &c.Kubeconfig.Context)
	c.addNamespaceFlag(cmd, namespaceHelp)
	cmd.ValidArgsFunction = cobra.NoFileCompletions
}

func (c *Command) addNamespaceFlag(cmd *cobra.Command, help string) {
	flag := kubectlFlags.ContextOverrideFlags.Namespace
	flag.Description = help
	flag.BindStringFlag(cmd.Flags(), &c.Namespace)
}

func (c *Command) addFileFlags(cmd *cobra.Command) {
	cmd.Flags().StringArrayVarP(&c.Files, "filename", "f", nil, "A file, a folder, or - for standard input")
	cmd.Flags().StringP("output", "o", "text", "The format of the output: text or json")
	formats := cobra.FixedCompletions([]string{"json", "text"}, cobra.ShellCompDirectiveNoFileComp)
	_ = cmd.RegisterFlagCompletionFunc("output", formats) // it fails only for an unknown flag
}
