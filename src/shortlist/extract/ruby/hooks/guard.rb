# Stops replayed code from changing outside files, starting processes or using the network.
# This prevents accidents. It is no sandbox: it does not intercept native extensions.
require "socket"

module Shortlist
  module Guard
    class BlockedSideEffectError < SecurityError; end

    MAX_INPUT_BYTES = 100_000_000
    LOOKUP_METHODS = %i[getaddrinfo getaddress gethostbyname getnameinfo tcp udp ip].freeze
    FILE_CHANGE_METHODS =
      %i[delete unlink rename link truncate mkfifo chmod lchmod chown lchown utime lutime].freeze
    WRITE_FLAGS = File::WRONLY | File::RDWR | File::APPEND | File::CREAT | File::TRUNC

    class << self
      # The fields of the current Observation, or nil while the guard is inactive.
      attr_accessor :observation

      def install_hooks(plan)
        @plan = plan
        @working_directory = File.join(plan["run_directory"], "work")
        @copied_paths = []
        hook_processes
        hook_network
        hook_files
      end

      # Runs the block, recording its effects in `observation`. With nil, runs it unguarded.
      def with_observation(observation)
        outer, self.observation = self.observation, observation
        yield
      ensure
        self.observation = outer
      end

      def record_item(field, item) = (observation[field] ||= []) << item

      def record_state_change(restore_key)
        record_item(:changed_names, "<#{restore_key}>")
        record_item(:restore_keys, restore_key)
      end

      # Calls `check` before each of the methods `names` of `owner`, while the guard is active.
      def intercept_methods(owner, *names, &check)
        private_names = names.select { |name| owner.private_method_defined?(name) }
        public_names = names.select { |name| owner.method_defined?(name) }
        owner.prepend(Module.new do
          (public_names + private_names).each do |name|
            define_method(name) do |*arguments, **options, &block|
              check.call(arguments, options) if Guard.observation
              super(*arguments, **options, &block)
            end
          end
          private_names.each { |name| private name }
        end)
      end

      private

      def check_effect(effect)
        return if @plan["allowed_effects"].include?(effect)

        observation[:blocked_effect] ||= effect
        raise BlockedSideEffectError, "shortlist blocked this: see --allow #{effect}"
      end

      def block_methods(effect, owners, *names)
        owners.each { |owner| intercept_methods(owner, *names) { check_effect(effect) } }
      end

      def hook_processes
        kernels = [Kernel, Kernel.singleton_class]
        block_methods("processes", kernels, :system, :`, :spawn, :exec, :fork)
        block_methods("processes", [Process.singleton_class], :spawn, :exec, :fork, :daemon, :kill)
        block_methods("processes", [IO.singleton_class], :popen)
      end

      def hook_network
        sockets = [TCPSocket, TCPServer, UDPSocket, UNIXSocket, UNIXServer, Socket]
        block_methods("network", sockets, :initialize)
        resolvers = [Addrinfo, Socket, IPSocket, TCPSocket].map(&:singleton_class)
        block_methods("network", resolvers, *LOOKUP_METHODS)
      end

      def hook_files
        io, file, dir = [IO, File, Dir].map(&:singleton_class)
        on_open = proc do |(path, mode), options|
          handle_open(path, mode || options[:mode], options[:flags])
        end
        intercept_methods(File, :initialize, &on_open)
        [Kernel, Kernel.singleton_class].each { |owner| intercept_methods(owner, :open, &on_open) }
        intercept_methods(io, :sysopen, &on_open)
        intercept_methods(io, :read, :binread, :readlines, :foreach) do |(path), _|
          handle_open(path, "r")
        end
        intercept_methods(io, :write, :binwrite) do |(path), options|
          handle_open(path, options[:mode] || "w")
        end
        intercept_methods(io, :copy_stream) { |(_, target), _| handle_file_change(target) }
        intercept_methods(file, *FILE_CHANGE_METHODS) do |paths, _|
          paths.each { |path| handle_file_change(path) }
        end
        intercept_methods(file, :symlink) { |(_, link), _| handle_file_change(link) }
        intercept_methods(dir, :mkdir, :rmdir, :delete, :unlink) do |(path), _|
          handle_file_change(path)
        end
        intercept_methods(dir, :chdir) { record_state_change("files") }
      end

      def path?(value) = value.is_a?(String) || (value.respond_to?(:to_path) && !value.is_a?(IO))

      def write_mode?(mode)
        mode.is_a?(Integer) ? mode.anybits?(WRITE_FLAGS) : mode.to_s[/\A[^:]*/].match?(/[wa+]/)
      end

      def handle_open(path, mode, flags = nil)
        return unless path?(path)
        return check_effect("processes") if File.path(path).start_with?("|")

        copy_input_file(File.path(path).delete_prefix("./")) unless mode.to_s.start_with?("w")
        handle_file_change(path) if write_mode?(mode) || write_mode?(flags.to_i)
      end

      # Copies the project file that a relative `path` referred to when it was typed.
      def copy_input_file(path)
        return if Dir.pwd != @working_directory || path.start_with?("/")
        return unless File.expand_path(path).start_with?("#{@working_directory}/")

        original = File.join(@plan["project"], path)
        if !File.exist?(path) && File.file?(original) && File.size(original) <= MAX_INPUT_BYTES
          with_observation(nil) do
            require "fileutils"
            FileUtils.mkdir_p(File.dirname(path))
            FileUtils.cp(original, path)
          end
          @copied_paths << path
        end
        record_item(:input_paths, path) if @copied_paths.include?(path)
      end

      def handle_file_change(path)
        return unless path?(path)

        real_path = File.realdirpath(path) rescue File.expand_path(path)
        return if real_path == File::NULL

        check_effect("files") unless real_path.start_with?("#{@plan["run_directory"]}/")
        record_item(:changed_names, "<files>")
        record_item(:restore_keys, "files") if real_path.start_with?("#{@working_directory}/")
      end
    end
  end
end
