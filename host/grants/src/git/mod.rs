//! What a program may do inside a `.git`, so that git works for it and runs none of its code outside the sandbox.
//!
//! A path in a `.git` is data, a guarded file, or refused. A guarded file can steer git, so its content is judged
//! before each change.

mod bare;
mod blind_spot;
mod code_settings;
mod command;
mod config;
mod config_lines;
mod config_path;
mod config_summary;
mod driver_settings;
mod drivers;
mod filters;
mod gitfile;
mod guarded;
mod includes;
mod index;
mod index_paths;
mod index_reader;
mod index_times;
mod judge;
mod layout;
mod lfs;
mod lockable;
mod named_code;
pub mod objects;
mod place;
mod pointers;
mod references;
mod remotes;
mod replay;
mod repository_code;
mod scope;
mod settings;
mod sparse;
#[cfg(test)]
mod tests;
mod user_config;
mod verdict;

pub(crate) use bare::steers_a_bare_repository;
pub use bare::{STEERING, can_steer_git, is_head_of_a_repository, is_repository};
pub use code_settings::{CodeSetting, unprotected_code_settings};
pub use drivers::Drivers;
pub use filters::{changes_case_of_patterns, may_change_any_filter, may_change_filter_of};
pub use gitfile::{POINTER, followed};
pub use guarded::{FirstByte, Guarded};
pub use index_paths::{
    attributes_in, attributes_staged, have_same_entries, lfs_config_in_force, lfs_configs_gained, paths_changed,
    paths_gained, tracked_paths,
};
pub use index_times::{Remembered, forget_times, remembered_files};
pub(crate) use layout::{Entry, classify, has_refused_name};
pub use layout::{
    common_folder_of, have_same_role, is_cache, is_in_git_folder, is_object, is_object_in_git_folder,
    is_temporary_object,
};
pub use lfs::check_config as check_lfs_config;
pub(crate) use lfs::is_log as is_lfs_log;
pub(crate) use named_code::NamedCode;
pub use place::MainWorkTree;
pub use references::{AUTOSTASH, is_replace_ref};
pub use settings::{moves_work_tree, shares_work_tree_setting, work_trees_set};
