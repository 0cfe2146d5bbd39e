package main

import (
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/understudy/understudy/failover"
	"github.com/understudy/understudy/internal/access"
	"github.com/understudy/understudy/internal/cli"
	"github.com/understudy/understudy/internal/config"
	"github.com/understudy/understudy/internal/credentials"
	"github.com/understudy/understudy/internal/deploy"
	"github.com/understudy/understudy/internal/fault"
	"github.com/understudy/understudy/internal/probe"
	"github.com/understudy/understudy/internal/rpc"
	"github.com/understudy/understudy/internal/trim"
	"github.com/understudy/understudy/node/processor/catalog"
	pb "github.com/understudy/understudy/proto"
)

func runCommand() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:   "run --config FILE",
		Short: "Run one supervisor",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := config.LoadSupervisor(path)
			if err != nil {
				return err
			}
			options := failover.Options{Config: c, Log: cli.Logger(cmd), Catalog: catalog.Catalog()}
			if options.Network, err = rpc.Join(access.Identity{Cluster: c.Cluster, Role: access.Supervisor, Name: c.Name}, c.TLS, options.Log); err != nil {
				return err
			}
			if _, err := credentials.LoadKeyring(c.SecretsKey); err != nil {
				return err
			}
			if c.Bootstrap.Flow != "" {
				options.Flow = func() (*pb.Flow, error) {
					flow, _, err := deploy.Load(c.Bootstrap.Flow, c.Bootstrap.Parameters, catalog.Catalog(), cmd.ErrOrStderr())
					return flow, err
				}
			}
			s, err := failover.New(cmd.Context(), options)
			if err != nil {
				return err
			}
			pb.RegisterFaultsServer(s.Server(), &fault.Server{Logger: options.Log, Audit: s.Reporter().Fault(c.Name)})
			serveHTTP, err := s.Observe(cmd.Context())
			if err != nil {
				return err
			}
			go trim.WhenCalm(cmd.Context())
			probe.Started(cmd.Context(), options.Log)
			tasks, ctx := errgroup.WithContext(cmd.Context())
			tasks.Go(func() error { return s.Run(ctx) })
			tasks.Go(func() error { return serveHTTP(ctx) })
			return tasks.Wait()
		},
	}
	addConfigFlag(cmd, &path)
	cli.AddLog(cmd)
	return cmd
}

func addConfigFlag(cmd *cobra.Command, path *string) {
	cmd.Flags().StringVar(path, "config", "", "the supervisor's config `file`")
	_ = cmd.MarkFlagRequired("config") // It fails only for an unknown flag.
}
